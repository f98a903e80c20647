"""What the long tests of install kits share."""

import subprocess
import sys
import time
from pathlib import Path

from support import gearwarden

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
