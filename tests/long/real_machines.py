"""The alarm on public recordings, in more arrangements than its rules were chosen on.

    python tests/long/real_machines.py [--rules]

Prints the figures of docs/alarms.md. With --rules, also those with each rule switched off.
"""

import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from msgspec import structs
from scipy.io import wavfile

sys.path.insert(0, str(Path(__file__).parents[1]))

from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.decision.judge import AlarmJudge
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.events import Condition
from gearwarden.models.machine.description import load_machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.scorers.novelty import NoveltyScorer
from gearwarden.tools.training.train import train
from support import shared
from support.lives import lives
from support.machines import call_outs, save

DATA = shared("data")
SHARES = (0.25, 0.5, 0.75, 1.0)  # of the usual training
STEPS = 40  # a short record is played until it makes this many
OFF = {
    "overall_level": {"overall_weight": 0.0},
    "lone_band": {"lone_band_weight": 0.0},
    "explained": {"explained_db": -99.0},
    "reshaped": {"reshaped_db": -99.0},
    "impacts": {"impacts_db": -99.0},
    "growing": {"growing_db": -99.0},
    "running in": {"running_in_db": 99.0},
    "knocks": {"least_steps": 0, "ended_db": 99.0},
}


def trained(machine, snapshots):
    with tempfile.TemporaryDirectory() as folder:
        files = [save(Path(folder, f"{i}.wav"), machine, [x]) for i, x in enumerate(snapshots)]
        return train(machine, files)


def evidence_of(model, stretches, every=None):
    """For each step: its stretch, its evidence, and whether any scorer finds it unusual."""
    steps, judge = [], AlarmJudge.judge
    scorer = NoveltyScorer(model.novelty)
    pipeline = Pipeline(model.machine, model, model.sample_rate, origin="run")
    for number, samples in enumerate(stretches):
        seen = []
        AlarmJudge.judge = lambda self, e, seen=seen: seen.append(e) or judge(self, e)
        pipeline.begin_recording()
        readings = pipeline.feed(samples, every and number * every)
        AlarmJudge.judge = judge
        for evidence, reading in zip(seen, readings, strict=True):
            unusual = "osvm" not in reading.scores or scorer.votes(reading.scores) > 0
            steps.append((number, evidence, unusual))
    return steps


def first_call_out(steps, policy=POLICY, veto=False):
    """With `veto`, a rise counts only while a scorer agrees."""
    book = AlarmBook("machine", "run")
    judge = AlarmJudge("v", policy.vibration, policy, book, lambda d, *_: Condition(d.severity, ""))
    for number, evidence, unusual in steps:
        judge.judge(evidence if unusual or not veto else structs.replace(evidence, rise=None))
        if call_outs(book.take()):
            return number
    return None


def life_cases():
    cases = defaultdict(list)
    for life in lives():
        machine = structs.replace(life.machine, sample_rate=life.rate)
        snapshots = life.snapshots.transpose(0, 2, 1)
        for share in SHARES:
            start = int(life.train * share)
            steps = evidence_of(trained(machine, snapshots[:start]), snapshots[start:], life.every)
            cases[f"lives, {share:.0%} of the training"].append((life, start, steps))
    return cases


def state_cases():
    """By arrangement: whether each record is healthy, and its evidence."""
    cases = defaultdict(list)

    def add(name, machine, records, is_healthy, trainings):
        for chosen in trainings:
            model = trained(machine, [records[key] for key in chosen])
            for key, samples in records.items():
                if key not in chosen:
                    seconds = len(samples) / machine.sample_rate
                    played = [samples] * int(np.ceil(STEPS * machine.window / seconds))
                    cases[name].append((key, is_healthy(key), evidence_of(model, played)))

    machine = load_machine(DATA / "machines/gearbox.toml")
    files = sorted((DATA / "gearbox").glob("*.csv"))
    records = {path.stem: np.loadtxt(path, delimiter=",", skiprows=1) for path in files}
    loads = [key for key in records if key[0] == "h"]
    add("gearbox, one load", machine, records, loads.__contains__, combinations(loads, 1))
    add("gearbox, six loads", machine, records, loads.__contains__, combinations(loads, 6))

    machine, records = rig("adi", "*_GoB_GS_BaLo_WA_*")
    speeds = sorted({key[:4] for key in records})
    heavy = [[key for key in records if key.endswith("11lb")]]
    add("adi, the other load", machine, records, lambda _: True, heavy)
    others = [[key for key in records if key[:4] != speed] for speed in speeds]
    add("adi, a speed left out", machine, records, lambda _: True, others)

    machine, records = rig("uestc", "*")
    records = {key: x for key, x in records.items() if key[0] == "N" or key.endswith("_2")}
    singles = [[key] for key in records if key[0] == "N" and key.endswith("_1")]
    add("uestc, one speed", machine, records, lambda key: key[0] == "N", singles)
    return cases


def rig(name, pattern):
    read = {p.stem: wavfile.read(p) for p in sorted((DATA / "rigs" / name).glob(f"{pattern}.wav"))}
    rate = next(iter(read.values()))[0]
    machine = structs.replace(load_machine(DATA / f"rigs/{name}.toml"), sample_rate=rate)
    return machine, {key: x.reshape(len(x), -1) for key, (_, x) in read.items()}


def life_figures(runs, *options):
    clean, warnings = 0, []
    for life, start, steps in runs:
        first = first_call_out(steps, *options)
        good = first is not None and start + first >= life.healthy
        clean += good
        warnings.append(100 * (1 - (start + first) / len(life.snapshots)) if good else 0)
    return f"{clean} of {len(runs)} clean, mean warning {np.mean(warnings):.1f}%"


def state_figures(records, *options, listed=False):
    called = [(key, ok, first_call_out(steps, *options) is not None) for key, ok, steps in records]
    healthy, faulty = ([call for _, ok, call in called if ok == kind] for kind in (True, False))
    wrong = f" {[key for key, ok, call in called if ok == call]}" * listed
    return (
        f"{healthy.count(False)} of {len(healthy)} healthy quiet, "
        f"{sum(faulty)} of {len(faulty)} faulty caught{wrong}"
    )


def main():
    runs, records = life_cases(), state_cases()
    for name, some in runs.items():
        print(f"{name}: {life_figures(some)}")
    for name, some in records.items():
        print(f"{name}: {state_figures(some, listed=True)}")
    if "--rules" in sys.argv:
        all_runs, all_records = sum(runs.values(), []), sum(records.values(), [])  # noqa: RUF017
        variants = {"all rules": (POLICY,), "with the scorers' veto": (POLICY, True)}
        variants |= {f"without {n}": (structs.replace(POLICY, **off),) for n, off in OFF.items()}
        for name, options in variants.items():
            figures = life_figures(all_runs, *options), state_figures(all_records, *options)
            print(f"{name}: {'; '.join(figures)}")
    return runs, records


if __name__ == "__main__":
    main()
