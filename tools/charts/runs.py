"""The empirical probability of an abnormal sequence in each run, as a trend over the runs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gearwarden.models.events import Reading
from gearwarden.tools.charts.chart import Curve, CurveChart, rounded
from gearwarden.tools.charts.wording import score_name


class RunShares:
    """Counts readings by recording. Windows that were not judged count for nothing."""

    def __init__(self, limits: Mapping[str, float]) -> None:
        self._limits = limits
        self._runs: dict[Path, dict[str, tuple[float, int]]] = {}

    def add(self, path: Path, reading: Reading) -> None:
        run = self._runs.setdefault(path, {})
        for name, score in reading.scores.items():
            if name in self._limits and not math.isnan(score):
                abnormal, judged = run.get(name, (0.0, 0))
                # The LSTM's score is already the share of its window's sequences.
                share = score if name == "lstm" else score > self._limits[name]
                run[name] = abnormal + share, judged + 1

    @property
    def names(self) -> list[str]:
        return [path.name for path in self._runs]

    def shares(self) -> dict[str, list[float]]:
        """For each scorer, a share for each run; NaN where it judged nothing."""
        return {
            name: [
                run[name][0] / run[name][1] if name in run else math.nan
                for run in self._runs.values()
            ]
            for name in self._limits
        }


def runs_figure(names: Sequence[str], shares: Mapping[str, Sequence[float]]) -> CurveChart:
    return CurveChart(
        title="Share of abnormal sequences in each run",
        curves=[Curve(score_name(key), rounded(np.array(each))) for key, each in shares.items()]
        or [Curve("", np.full(len(names), np.nan))],
        start=1,
        x_label="Run (recording)",
        y_label="Empirical probability",
        labels=list(names),
        span=(-0.03, 1.03),
    )
