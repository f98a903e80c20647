"""What the tests of install kits share."""

import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np

from gearwarden.tools.simulator.player import PtyPlayer
from support import gearwarden
from support.broker import Broker, Subscriber, wait_for
from support.gateway import TELEMETRY, Gateway

MACHINE = """
name = "gearbox"
sample_rate = 12800
rpm = 1584
channel = [{name = "x", unit = "g"}, {name = "y", unit = "g"}]
gear_pair = [{name = "stage1", teeth = [15, 31]}]
bearing = [{name = "input", elements = 9, element_diameter = 7.94, pitch_diameter = 39.04}]
"""
AGENT = """
device = "gw-01"
trusted_keys = ["operator.pub"]
mqtt = {url = "mqtt://127.0.0.1:1883"}
[[monitor]]
machine = "gearbox.toml"
model = "gearbox.gwm"
source = {type = "serial-binary", port = "/run/sensor/port"}
"""
_STARTED = time.monotonic()


def say(words):
    print(f"[{time.monotonic() - _STARTED:5.0f} s] {words}", flush=True)


def work_folder():
    if len(sys.argv) != 2:
        sys.exit(sys.modules["__main__"].__doc__)
    work = Path(sys.argv[1]).absolute()
    work.mkdir(parents=True)
    return work


def debian_tree(path, suite, *options):
    subprocess.run(["mmdebstrap", "--quiet", *options, suite, path], check=True)


def train_here(work):
    """A folder with an agent file, a trained model, and a recording in which a bearing fails."""
    site = work / "site"
    site.mkdir()
    (site / "gearbox.toml").write_text(MACHINE)
    (site / "agent.toml").write_text(AGENT)
    failing = ["--seed", 1, "--fault", "outer_race,severity=0.6,onset=15"]
    gearwarden("simulate", "gearbox.toml", "-o", "healthy.wav", "--seconds", 120, cwd=site)
    gearwarden("simulate", "gearbox.toml", "-o", "failing.wav", "--seconds", 40, *failing, cwd=site)
    gearwarden("train", "gearbox.toml", "healthy.wav", "-o", "gearbox.gwm", cwd=site)
    gearwarden("keygen", cwd=site)
    return site


def commission(command, folder):
    """Gateways run by this `gearwarden` command learn a gearbox and a temperature by themselves."""
    noise = np.random.default_rng(0)
    rows = (noise.normal(60, 0.5, (10, 1)) for _ in count())
    kinds = {
        "waveform": {"monitor": "baseline_hours = 0.012"},
        "telemetry": {
            "machine": TELEMETRY,
            "monitor": "baseline_hours = 0.001",
            "source": 'type = "serial-text"',
        },
    }
    with Broker(folder / "broker") as broker, Subscriber(broker.settings()) as heard:
        for name, settings in kinds.items():
            gateway = Gateway(folder / name, broker.url, name, model=False, **settings)
            sensor = (
                gateway.gearbox()
                if name == "waveform"
                else PtyPlayer(rows, ["t"], [""], 200, link=gateway.port)
            )
            with sensor, patch("support.gateway.GEARWARDEN", command), gateway:
                wait_for(partial(_has_learned, gateway, heard), f"a model of the {name}", 900)
                gateway.stop()


def _has_learned(gateway, heard):
    assert "Error" not in gateway.log(), gateway.log()
    states = heard.messages(f"gearwarden/{gateway.device}/box/state")
    return any(state["model"] and state["health"] is not None for state in states)
