import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import gearwarden, shared


@pytest.mark.slow
@pytest.mark.parametrize("cases", ["data/cases.toml", "data/rigs/cases.toml"])
@pytest.mark.parametrize("check", ["states", "diagnosis", "life"])
def test_the_alarms_on_public_recordings_can_be_believed(check, cases):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, shared("trust.py"), check, "--cases", shared(cases)],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_gearbox_trained_under_load_is_quiet_at_idle_unless_broken(tmp_path):
    """Idling is quieter overall, but puts 7 dB more into one band."""
    runs, model = shared("data/gearbox"), tmp_path / "box.gwm"
    loaded = [runs / f"h30hz{load}.csv" for load in (40, 60)]
    gearwarden("train", shared("data/machines/gearbox.toml"), *loaded, "-o", model)

    def severities(name):
        lines = gearwarden("score", model, runs / name, "--json").stdout.splitlines()
        return {json.loads(line)["severity"] for line in lines} - {"info"}

    assert not severities("h30hz0.csv")
    assert severities("b30hz0.csv")


def test_a_rig_trained_at_its_slowest_speed_is_quiet_at_its_fastest(tmp_path):
    """Its electrical tones stay in place, as if the speed had not changed."""
    runs, model = shared("data/rigs/uestc"), tmp_path / "rig.gwm"
    gearwarden("train", shared("data/rigs/uestc.toml"), runs / "N_800_1.wav", "-o", model)
    printed = gearwarden("score", model, *[runs / "N_1400_2.wav"] * 3, "--json").stdout
    assert {json.loads(line)["severity"] for line in printed.splitlines()} <= {"info"}
