import json

import numpy as np
import pytest
from scipy.stats import spearmanr

from gearwarden.tools.analysis.evaluation import Trial, assess, performance, spearman
from gearwarden.tools.cli import main
from support import gearwarden, shared
from support.browser import chromium, clean_page
from support.telemetry import MOTOR, machine_file, motor, write_rows


def test_run_lengths_of_independent_signals_are_geometric():
    found = performance([np.random.default_rng(0).random(400_000)], 0.98)
    assert found.out_of_control_percent == pytest.approx(2, rel=0.05)
    assert (found.arl, found.sdrl) == pytest.approx((50, 49.5), rel=0.05)


def test_a_worked_example():
    series = [[0, 0, 2, np.nan], [2, 0, 0, 0, 2], [0, 2, 2], [0, 0, 0], [0, 5, 0]]
    trials = [Trial([], 0), *(Trial([], level, 1) for level in (1, 1, 1, 2))]
    found = assess([np.array(values, float) for values in series], trials, 1.0)
    counts = found.confusion
    assert (counts.true_positives, counts.false_negatives) == (4, 6)
    assert (counts.false_positives, counts.true_negatives, counts.f1) == (2, 5, 0.5)
    # Delays of 0, 3 and never: the miss takes the upper quartile with it.
    assert found.levels[0].delay_quartiles == (1.5, 3, None)
    assert found.levels[0].signalled_trials == 2
    assert (found.levels[1].arl, found.levels[1].sdrl) == (1.5, 0.5)


def test_spearman_agrees_with_scipy_and_its_interval_holds_it():
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 5, 60)
    pairs = np.column_stack([levels, levels + rng.normal(size=60)])
    found = spearman(pairs)
    assert found.rho == pytest.approx(spearmanr(pairs).statistic)
    assert 0.4 < found.interval[0] < found.rho < found.interval[1] < 0.95
    assert spearman(pairs[:4]).interval is None and spearman(np.ones((9, 2))) is None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    machine = machine_file(folder / "motor.toml", MOTOR, '[alarm]\nscorers = ["spe"]')
    training = write_rows(folder / "training.csv", MOTOR, motor(1000))
    assert main(["train", str(machine), str(training), "-o", f"{folder}/motor.gwm"]) == 0
    for level in range(3):
        (folder / f"level{level}").mkdir()
        for repeat in range(4):
            rows = motor(150, seed=1 + 4 * level + repeat)
            rows[50:, 4] += 1.0 * level
            write_rows(folder / f"level{level}/<b>{repeat}.csv", MOTOR, rows)
    return folder


LABELLED = "evaluate motor.gwm --healthy level0 --faulty level1 --faulty level2 --onset 50"


def test_labelled_recordings(folder):
    result = json.loads(gearwarden(*LABELLED.split(), "--json", cwd=folder).stdout)
    spe = result["scores"]["spe"]
    assert spe["healthy"]["windows"] == 4 * 150 + 8 * 50
    assert spe["healthy"]["out_of_control_percent"] < 3
    assert spe["levels"][1]["delay_quartiles"] == [0, 0, 0]
    assert spe["spearman"]["interval"][0] > 0.5
    pca, dpca = result["pca_against_dpca"]
    assert (pca["name"], pca["in_use"], dpca["name"], dpca["in_use"]) == (
        "PCA",
        True,
        "DPCA",
        False,
    )
    assert pca["scores"]["spe"] == spe != dpca["scores"]["spe"]
    assert result["probabilities"]["spe"][-1] == pytest.approx(2 / 3, abs=0.03)


def test_the_page_draws_every_chart(folder):
    printed = gearwarden(*LABELLED.split(), "-o", "page.html", cwd=folder).stdout
    with chromium() as browser, clean_page(browser, height=6000) as page:
        page.goto((folder / "page.html").as_uri())
        page.wait_for_function(
            "document.querySelectorAll('.js-plotly-plot, .chart svg').length == 13"
        )
        for text in ("Confusion matrices", "PCA against DPCA", "median delay", "<b>3.csv"):
            assert text in page.inner_text("body") and text in printed


def test_unlabelled_runs_and_snapshots(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert main(["evaluate", "motor.gwm", "level0", "level2", "-o", "runs.html"]) == 0
    title, _, *runs = capsys.readouterr().out.splitlines()
    assert title.startswith("Empirical probability") and len(runs) == 8
    assert main(["evaluate", "motor.gwm", "--faulty", "level2", "--snapshots", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"]["spe"]["faulty"]["trials"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give recordings"),
        ("--healthy level0 --faulty level0", "more than once"),
        ("--faulty level1 --onset 150", "has only 150"),
        ("level0 --onset 3", "needs --faulty"),
        ("level0 -o motor.gwm", "also an input"),
    ],
)
def test_bad_input(folder, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(folder)
    assert main(["evaluate", "motor.gwm", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_waveform_machine(tmp_path, capsys):
    data, model = shared("data"), f"{tmp_path}/gearbox.gwm"
    healthy = [f"{data}/gearbox/h30hz{load}.csv" for load in (0, 20, 40, 60, 90, 30)]
    assert main(["train", f"{data}/machines/gearbox.toml", *healthy[:-1], "-o", model]) == 0
    capsys.readouterr()
    faulty = f"{data}/gearbox/b30hz30.csv"
    assert main(["evaluate", model, "--healthy", healthy[-1], "--faulty", faulty, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["scores"]["spe"]["confusion"]["f1"] > 0.9
    assert [variant["name"] for variant in result["pca_against_dpca"]] == ["PCA", "DPCA"]
