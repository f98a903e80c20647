"""A period's windows as one trend, and a year of trends on disk."""

import gzip
import math
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from gearwarden.agent.host.files import Archive, write_atomically
from gearwarden.agent.protocol.measurements import MOST_VALUES, RESTING
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.events import OperatingState, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.trended import line_meanings

KEPT_DAYS = 366
DAY_SECONDS = 86_400
_JUDGED = ("healthy", "suspect")
_VALUES_BYTES = 115_000  # with its heading and scores, a trend then fits a packet of 128 KB
_BYTES_OF_NUMBERS = 60  # a mean and its extremes, at their longest
_USUAL_BYTES_OF_NUMBERS = 28
# Of each trend, for each channel's named lines. A day's budget is 2 MB for four channels.
_LINE_BYTES, _BUDGETED_CHANNELS = 480, 4


class _Statistics:
    def __init__(self) -> None:
        self._totals: dict[str, list[float]] = {}  # count, sum, lowest and highest

    def add(self, values: dict[str, float]) -> None:
        totals = self._totals
        for name, value in values.items():
            if not math.isfinite(value):
                continue
            if total := totals.get(name):
                total[0] += 1
                total[1] += value
                if value < total[2]:
                    total[2] = value
                elif value > total[3]:
                    total[3] = value
            else:
                totals[name] = [1, value, value, value]

    def means(self) -> dict[str, float]:
        return {name: short(total[1] / total[0]) for name, total in self._totals.items()}

    def lowest(self) -> dict[str, float]:
        return {name: short(total[2]) for name, total in self._totals.items()}

    def highest(self) -> dict[str, float]:
        return {name: short(total[3]) for name, total in self._totals.items()}


class _Stretch:
    """The windows of a period in which the machine ran, or those in which it did not."""

    def __init__(self) -> None:
        self.states: Counter[tuple[OperatingState, int | None]] = Counter()
        self.values, self.scores, self.speed = _Statistics(), _Statistics(), _Statistics()


class LineRation:
    """Keeps the named lines of a machine with many parts within the data budget.

    If they take three times the room that a trend has for them, every third trend holds them.
    """

    def __init__(self, machine: Machine) -> None:
        self._lines = {
            key for key, one in line_meanings(machine).items() if one.title != "envelope"
        }
        self._allowance = _LINE_BYTES * max(_BUDGETED_CHANNELS, len(machine.indices("waveform")))
        self._debt = 0
        self._unsent_highest: dict[str, float] = {}

    def withhold(self, highest: dict[str, float], ran: bool) -> set[str]:
        """The values to leave out of this trend. Their peaks go into `highest` of a later one."""
        self._debt = max(0, self._debt - self._allowance)
        earlier, self._unsent_highest = self._unsent_highest, {}
        if not ran:
            return self._lines
        lines = self._lines.intersection(highest)
        highest |= {name: max(highest[name], earlier.get(name, -math.inf)) for name in lines}
        if self._debt > self._allowance / 2:
            self._unsent_highest = {name: highest[name] for name in lines}
            return lines
        self._debt += sum(len(name.encode()) + _USUAL_BYTES_OF_NUMBERS for name in lines)
        return set()


class Summary:
    """A mean over running and standing together would describe neither, so they are kept apart."""

    def __init__(self, lines: LineRation | None = None) -> None:
        self._lines = lines
        self.windows = 0
        self._abnormal = self._judged = 0
        self._running, self._resting = _Stretch(), _Stretch()
        self._health = _Statistics()

    def add(self, reading: Reading) -> None:
        self.windows += 1
        self._abnormal += reading.anomalous
        self._judged += was_judged(reading)
        stretch = self._resting if reading.state in RESTING else self._running
        stretch.states[reading.state, reading.regime] += 1
        stretch.values.add(reading.values)
        if reading.rpm is not None:
            stretch.speed.add({"rpm": reading.rpm})
        stretch.scores.add(reading.scores)
        if reading.health is not None:
            self._health.add({"health": reading.health})

    def fields(self) -> dict[str, Any]:
        """Of a Trend. A machine that ran for any part of the period is described as it ran."""
        stretch = self._running if self._running.states else self._resting
        (state, regime), _ = stretch.states.most_common(1)[0]
        means, lowest = stretch.values.means(), stretch.values.lowest()
        highest, at_rest = stretch.values.highest(), self._resting.values.highest()
        if self._lines:
            withheld = self._lines.withhold(highest, ran=stretch is self._running)
            means = {name: mean for name, mean in means.items() if name not in withheld}
        names = _those_that_fit(list(means))
        return {
            "windows": self.windows,
            "state": state,
            "regime": regime,
            "rpm": stretch.speed.means().get("rpm"),
            "health": self._health.means().get("health"),
            "lowest_health": self._health.lowest().get("health"),
            "abnormal_share": short(self._abnormal / self.windows),
            "running_share": short(self._running.states.total() / self.windows),
            "judged_share": short(self._judged / self.windows),
            "scores": stretch.scores.means(),
            "peak_scores": stretch.scores.highest(),
            "values": {name: means[name] for name in names},
            "lowest": [lowest[name] for name in sorted(names)],
            "highest": [max(highest[name], at_rest.get(name, -math.inf)) for name in sorted(names)],
            "left_out": len(means) - len(names),
        }


def was_judged(reading: Reading) -> bool:
    """Whether the machine ran, and its condition could be told."""
    return reading.state not in RESTING and give_verdict(reading, ()).standing in _JUDGED


def _those_that_fit(names: list[str]) -> list[str]:
    """In their own order. The longest go first, and those are the single lines of a spectrum."""
    sizes = {name: len(msgspec.json.encode(name)) + _BYTES_OF_NUMBERS for name in names}
    shortest_first = sorted(names, key=sizes.__getitem__)[:MOST_VALUES]
    totals = accumulate(sizes[name] for name in shortest_first)
    kept = {n for n, total in zip(shortest_first, totals, strict=True) if total <= _VALUES_BYTES}
    return [name for name in names if name in kept]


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
        path = self._path if self._path and self._path.exists() else self._resume()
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
