import re
import shlex

import numpy as np
import pytest
from scipy import signal, stats

from gearwarden.tools import api
from support import ROOT, gearwarden
from support.recording_writers import WRITERS
from support.recordings import machine, noise


def test_the_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/python-api.md").read_text("utf-8")
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            (tmp_path / "gearbox.toml").write_text(code)
        else:
            for line in code.splitlines():
                gearwarden(*shlex.split(line)[1:])
    result = names["result"]
    assert any(event.event == "raise" and event.severity != "info" for event in result.events)
    assert {len(column) for column in result.windows.values()} == {len(names["table"]["sample"])}
    assert not api.score(names["model"], "healthy.wav").windows["anomalous"].any()


def test_spectra_and_indicators_agree_with_scipy_and_stop_at_gaps(tmp_path):
    parts = [noise(3000, seed=1), 300 + noise(3000, seed=2)]
    for number, part in enumerate(parts):
        WRITERS["x.csv"](tmp_path / f"{number}.csv", part, 2000)
    found = api.read(tmp_path)
    assert (found.names, found.units, found.gaps) == (("a", "b"), ("m/s^2",) * 2, [3000])
    hz, densities = signal.welch(np.array(parts)[:, :, 1], 2000, nperseg=255)
    spectra = api.spectra(found, 255)
    np.testing.assert_allclose([spectra["hz"], spectra["b"]], [hz, densities.mean(axis=0)])
    table = api.indicators(found)
    assert table["sample"].tolist() == [0, 3000]
    assert table["a.skewness"][1] == pytest.approx(stats.skew(parts[1][:2000, 0]), rel=0.01)
    np.testing.assert_allclose(api.read(tmp_path, machine("b"))["b"], found["b"] / 9.80665)


def test_a_file_with_no_rate_needs_one_for_a_spectrum(tmp_path):
    np.save(tmp_path / "x.npy", noise(5000))
    with pytest.raises(api.InputError, match="no sample rate"):
        api.spectra(api.read(tmp_path / "x.npy"))
    assert api.spectra(api.read(tmp_path / "x.npy", sample_rate=500))["hz"][-1] == 250
