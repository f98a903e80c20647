"""A period's windows as one trend, and a year of trends on disk."""

import gzip
import math
from collections import Counter
from pathlib import Path
from typing import Any

from gearwarden.agent.host.files import Archive, write_atomically
from gearwarden.models.events import OperatingState, Reading

KEPT_DAYS = 366
DAY_SECONDS = 86_400


class _Means:
    def __init__(self) -> None:
        self._totals: dict[str, list[float]] = {}  # count, sum and peak

    def add(self, values: dict[str, float]) -> None:
        totals = self._totals
        for name, value in values.items():
            if not math.isfinite(value):
                continue
            if total := totals.get(name):
                total[0] += 1
                total[1] += value
                if value > total[2]:
                    total[2] = value
            else:
                totals[name] = [1, value, value]

    def means(self) -> dict[str, float]:
        return {name: short(total / count) for name, (count, total, _) in self._totals.items()}

    def peaks(self) -> dict[str, float]:
        return {name: short(peak) for name, (_, _, peak) in self._totals.items()}


class _Stretch:
    """The windows of a period that share an operating state."""

    def __init__(self) -> None:
        self.regimes: Counter[int | None] = Counter()
        self.scores, self.values, self.vitals = _Means(), _Means(), _Means()


class Summary:
    """A mean over running and standing together would describe neither, so they are kept apart."""

    def __init__(self) -> None:
        self.windows = 0
        self._abnormal = 0
        self._stretches: dict[OperatingState, _Stretch] = {}

    def add(self, reading: Reading) -> None:
        self.windows += 1
        self._abnormal += reading.anomalous
        stretch = self._stretches.get(reading.state)
        if stretch is None:
            stretch = self._stretches[reading.state] = _Stretch()
        stretch.regimes[reading.regime] += 1
        stretch.scores.add(reading.scores)
        stretch.values.add(reading.values)
        vitals = (("rpm", reading.rpm), ("health", reading.health))
        stretch.vitals.add({name: value for name, value in vitals if value is not None})

    def fields(self) -> dict[str, Any]:
        """Of a Trend. A machine that ran for any part of the period is described as it ran."""
        commonest = max(self._stretches, key=lambda state: self._stretches[state].regimes.total())
        state: OperatingState = "running" if "running" in self._stretches else commonest
        stretch = self._stretches[state]
        return {
            "windows": self.windows,
            "state": state,
            "regime": stretch.regimes.most_common(1)[0][0],
            "abnormal_share": short(self._abnormal / self.windows),
            "scores": stretch.scores.means(),
            "peak_scores": stretch.scores.peaks(),
            "values": stretch.values.means(),
            **stretch.vitals.means(),
        }


def short(value: float) -> float:
    """Five digits: more would only fill the link."""
    return float(f"{value:.5g}")


class TrendLog:
    """One JSON line for each trend and one file for each day's worth, compressed once whole."""

    def __init__(self, folder: Path, budget_bytes: float, trend_seconds: float) -> None:
        self.archive = Archive(folder, budget_bytes, KEPT_DAYS + 1)
        self._lines_in_a_day = math.ceil(DAY_SECONDS / trend_seconds)
        self._most_bytes = budget_bytes / 10  # so that a short period cannot overrun the budget
        self._path: Path | None = None
        self._lines = 0

    def append(self, line: str) -> None:
        path = self._path or self._resume()
        self._path = None  # after a failed write, look again at what the file holds
        with path.open("ab") as file:
            file.write(line.encode() + b"\n")
            size = file.tell()
        self._lines += 1
        if self._lines < self._lines_in_a_day and size < self._most_bytes:
            self._path = path
            return
        write_atomically(path.with_suffix(".jsonl.gz"), gzip.compress(path.read_bytes(), mtime=0))
        path.unlink()
        self.archive.prune()

    def _resume(self) -> Path:
        self.archive.folder.mkdir(parents=True, exist_ok=True)
        unfinished = [path for path in self.archive.files() if path.suffix == ".jsonl"]
        if not unfinished:
            self._lines = 0
            return self.archive.next_path(".jsonl")
        held = unfinished[-1].read_bytes()
        self._lines = held.count(b"\n")
        if held and not held.endswith(b"\n"):  # torn by a power cut or a full disk
            with unfinished[-1].open("ab") as file:
                file.write(b"\n")
        return unfinished[-1]
