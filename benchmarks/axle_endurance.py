"""A simulated endurance test of a rear axle, judged from 1 kHz torque by both OSVMs and the LSTM.

    python -m benchmarks.axle_endurance -o axle.html

Every run drives one programme, of which only the part at 1584 rpm and 500 Nm is judged. The axle
runs in, wears evenly, and at last cracks a tooth of its crown wheel. The models learn from a few
runs after run-in, and the LSTM also from the last ones. A second axle then reuses that LSTM.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gearwarden.models.bundle.file import encode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.machine.description import (
    Channel,
    GearPair,
    Machine,
    OperatingPoint,
    OsvmSettings,
    TrainingSettings,
)
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.charts.page import Section, Table, write_page
from gearwarden.tools.charts.runs import RunShares, runs_figure
from gearwarden.tools.simulator.files import write_snapshots
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train

AXLE = Machine(
    name="axle",
    sample_rate=1000,
    rpm=1584,
    window=2.0,
    channels=(
        Channel("torque", "Nm"),
        Channel("speed", "rpm", "speed"),
        Channel("load", "Nm", "load"),
    ),
    gear_pairs=(GearPair("differential", (15, 31)),),
    operating_point=OperatingPoint(rpm=(1560, 1610), load=(475, 525)),
)
# Shares of a run, of the speed and of the load.
PROGRAMME = ((0, 0.6, 1.4), (0.15, 0.6, 1.4), (0.2, 1, 1), (0.95, 1, 1), (1, 0.6, 1.4))
RUN_SECONDS = 120.0


@dataclass(frozen=True)
class Life:
    """The runs at which things happen, counted from 0."""

    runs: int = 460
    learn_from: int = 30
    learn_runs: int = 10
    wear_from: int = 100
    crack_from: int = 300


def endurance_test(life: Life, folder: Path, axle: Machine = AXLE) -> dict[str, list[float]]:
    """Each method's empirical probability of an abnormal sequence, run by run."""
    first, second = (_simulate(life, folder / f"axle-{build}", build) for build in (0, 1))
    learned = life.learn_from + life.learn_runs
    axle = replace(axle, training=TrainingSettings(skip=life.learn_from * RUN_SECONDS))
    all_lines = replace(axle, osvm=OsvmSettings("circumferential"))
    model = train(all_lines, first[:learned], first[-life.learn_runs :])
    bundle = folder / "first.gwm"
    bundle.write_bytes(encode_bundle(model))
    local = train(replace(axle, osvm=OsvmSettings("local")), first[:learned])
    reused = train(axle, second[:learned], lstm_source=bundle)
    shares = _shares(model, first)
    return {
        "OSVM, circumferential": shares["osvm"],
        "OSVM, local": _shares(local, first)["osvm"],
        "LSTM": shares["lstm"],
        "LSTM, reused on a second axle": _shares(reused, second)["lstm"],
    }


def stages(life: Life) -> dict[str, slice]:
    learned, last = life.learn_from + life.learn_runs, life.runs - life.learn_runs
    return {
        "running in": slice(0, life.learn_from),
        "healthy, unseen": slice(learned, life.wear_from),
        "worn": slice(life.wear_from, life.crack_from),
        "cracked": slice(life.crack_from, last),
        "last": slice(last, life.runs),
    }


def lasting_from(shares: Sequence[float]) -> int | None:
    """The first run from which more than half of the sequences are always abnormal."""
    normal = np.flatnonzero(~(np.array(shares) > 0.5))
    first = int(normal[-1]) + 1 if normal.size else 0
    return first if first < len(shares) else None


def _simulate(life: Life, folder: Path, build: int) -> list[Path]:
    wear, crack, end = (run * RUN_SECONDS for run in (life.wear_from, life.crack_from, life.runs))
    schedule = Schedule(
        tuple(
            Point((run + share) * RUN_SECONDS, speed, load)
            for run in range(life.runs)
            for share, speed, load in PROGRAMME
        ),
        (
            Fault("gear_distributed", severity=0.3, onset=wear, growth=end - wear),
            Fault("gear_local", severity=1.0, onset=crack, growth=end - crack, wheel="driven"),
        ),
        run_in=life.learn_from * RUN_SECONDS / 4,
    )
    simulator = Simulator(AXLE, schedule, seed=build, build=build)
    return write_snapshots(simulator, folder, life.runs, RUN_SECONDS, every=RUN_SECONDS)


def _shares(model: Model, runs: list[Path]) -> dict[str, list[float]]:
    counter = RunShares(model.limits())
    for path, reading in score_recordings(model, runs):
        counter.add(path, reading)
    return counter.shares()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.html")
    output, life = parser.parse_args().output, Life()
    with tempfile.TemporaryDirectory() as folder:
        methods = endurance_test(life, Path(folder))
    spans = stages(life)
    header = ["Method", *(f"{name} ({s.start + 1}-{s.stop})" for name, s in spans.items())]
    header.append("over 0.5 from run")
    rows = []
    for method, shares in methods.items():
        means = (f"{np.nanmean(shares[span]):.3f}" for span in spans.values())
        first = lasting_from(shares)
        rows.append([method, *means, "never" if first is None else str(first + 1)])
    for row in (header, *rows):
        print("|", " | ".join(row), "|")
    figure = runs_figure([f"run {run + 1}" for run in range(life.runs)], methods)
    write_page(
        output, "Simulated axle endurance test", [Section("", [figure, Table(header, rows)])]
    )


if __name__ == "__main__":
    main()
