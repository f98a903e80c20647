"""How often the interval for the time to danger holds, on the public runs to failure.

    python tests/long/prognosis.py

The truth is the time at which the score first passes the danger limit. Every earlier reading that
carries a prognosis counts, including those made while the machine was still healthy.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from gearwarden.models.decision.policy import POLICY
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.training.train import train
from support.lives import lives, write_snapshots


def readings_of(life):
    with tempfile.TemporaryDirectory() as name:
        healthy = write_snapshots(life, range(life.train), Path(name) / "train")
        rest = write_snapshots(life, range(life.train, len(life.snapshots)), Path(name) / "watch")
        return [reading for _, reading in score_recordings(train(life.machine, [healthy]), [rest])]


def main():
    held, widths, shares = [], [], []
    for life in lives():
        readings = readings_of(life)
        dangers = (r.time for r in readings if r.scores.get("rise", 0) > POLICY.danger_db)
        danger = next(dangers, np.inf)
        made = [(danger - r.time, r.prognosis) for r in readings if r.prognosis and r.time < danger]
        holds = [ahead.earliest <= left <= ahead.latest for left, ahead in made]
        early = sum(left < ahead.earliest for left, ahead in made)
        never = ", danger never came" if np.isinf(danger) else ""
        print(f"{life.name}: {len(made)} made, {sum(holds)} held, {early} too late{never}")
        held += holds
        widths += [ahead.earliest / ahead.latest for _, ahead in made]
        shares += [np.mean(holds)] if holds else []
    width = 1 / np.median(widths)
    print(
        f"held in {np.mean(held):.0%} of {len(held)} prognoses, {np.mean(shares):.0%} as a mean "
        f"over {len(shares)} runs; the latest time is typically {width:.0f} times the earliest"
    )


if __name__ == "__main__":
    main()
