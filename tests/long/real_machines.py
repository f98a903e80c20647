"""The alarm on the public recordings, beside plain RMS rules and with data left out.

    python tests/long/real_machines.py

Prints the figures of docs/alarms.md.
"""

import sys
import tempfile
import tomllib
from itertools import combinations
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from msgspec import structs

from gearwarden.models.decision import damage
from gearwarden.models.machine.description import load_machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.train import train
from support import shared
from support.machines import call_outs, save

DATA = shared("data")
LIMITS = np.arange(3, 6.1, 0.25)
MARGIN = 0.75


def first_call_out(model, stretches):
    pipeline = Pipeline(model.machine, model, model.sample_rate, origin="run")
    for number, samples in enumerate(stretches):
        if any(call_outs(reading.events) for reading in pipeline.feed(samples, gap=True)):
            return number
    return len(stretches)


def first_three_in_a_row(rms, limit):
    over = (rms > limit).any(axis=1)
    return next((i for i in range(2, len(over)) if over[i - 2 : i + 1].all()), len(over))


def trained(machine, snapshots):
    with tempfile.TemporaryDirectory() as folder:
        files = [save(Path(folder, f"{i}.wav"), machine, [x]) for i, x in enumerate(snapshots)]
        return train(machine, files)


def lives():
    cases = [
        c for c in tomllib.loads((DATA / "cases.toml").read_text())["life"] if "fails" not in c
    ]
    firsts, lengths, default = {}, [], damage.WARNING_DB
    for case in cases:
        with np.load(DATA / case["file"]) as packed:
            snapshots = (packed["counts"] * packed["scale"]).astype(np.float32)
        machine = structs.replace(load_machine(DATA / case["machine"]), sample_rate=case["rate"])
        start = case["train"]
        model, rms = trained(machine, snapshots[:start]), snapshots.std(axis=1)
        mean, deviation = rms[:start].mean(axis=0), rms[:start].std(axis=0)
        found = {
            "RMS doubled": first_three_in_a_row(rms[start:], 2 * mean),
            "RMS above mean + 3σ": first_three_in_a_row(rms[start:], mean + 3 * deviation),
            "gearwarden": first_call_out(model, snapshots[start:]),
        }
        for share in (0.5, 0.75):
            shorter = trained(machine, snapshots[: int(start * share)])
            found[f"trained on {share:.0%}"] = first_call_out(shorter, snapshots[start:])
        for damage.WARNING_DB in LIMITS:
            found[damage.WARNING_DB] = first_call_out(model, snapshots[start:])
        damage.WARNING_DB = default
        for rule, first in found.items():
            firsts.setdefault(rule, []).append(start + first)
        lengths.append(len(snapshots))
    healthy, lengths = np.array([case["healthy"] for case in cases]), np.array(lengths)

    def show(rule, first):
        warning = 100 * (1 - np.array(first) / lengths) * (first >= healthy)
        print(f"{rule}: {sum(first < healthy)} false, mean warning {warning.mean():.1f}%, {first}")

    for rule, first in firsts.items():
        show(rule, first)
    held_out = []
    for run in range(len(cases)):
        others = np.arange(len(cases)) != run
        clean = min(limit for limit in LIMITS if (firsts[limit] >= healthy)[others].all())
        held_out.append(firsts[clean + MARGIN][run])
    show(f"each run at the others' lowest clean limit + {MARGIN} dB", held_out)


def gearbox():
    machine = load_machine(DATA / "machines/gearbox.toml")
    files = sorted((DATA / "gearbox").glob("*.csv"))
    samples = {path: np.loadtxt(path, delimiter=",", skiprows=1) for path in files}
    healthy = [path for path in files if path.name.startswith("h")]
    for size in (1, 2, 6):
        calls = {"h": [], "b": []}
        for chosen in combinations(healthy, size):
            model = trained(machine, [samples[path] for path in chosen])
            for path in set(files) - set(chosen):
                calls[path.name[0]].append(first_call_out(model, [samples[path]]) == 0)
        print(
            f"gearbox trained on every {size} of its loads: {sum(calls['h'])} of {len(calls['h'])} "
            f"other healthy loads alarm, {sum(calls['b'])} of {len(calls['b'])} broken ones"
        )


if __name__ == "__main__":
    gearbox()
    lives()
