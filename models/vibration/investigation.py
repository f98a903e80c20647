"""When to run the costly diagnosis, and which of its findings are news."""

from collections import deque
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.decision.evidence import Defect
from gearwarden.models.diagnosis.diagnose import SHORTEST_WANTED, diagnose, wanted_seconds
from gearwarden.models.diagnosis.results import Diagnosis, Finding, Stretch
from gearwarden.models.measure.features import Measurement, Measurer
from gearwarden.models.measure.windows import Window
from gearwarden.models.state.signals import speed_jumped
from gearwarden.models.vibration.baseline import Baseline

ROUTINE_SECONDS = 120.0
_FIRST_PAUSE_SECONDS = 5.0
_MOST_SNAPSHOTS = 5
_MOST_VALUES = 1 << 21
_KNOWN_PART_SECONDS = 20.0
_CHANGE_DB = 2.0
_NEWS_DB = 3.0  # over the strongest seen in training; twice that if training named it too


class _Gathered(NamedTuple):
    samples: Float32s
    shaft_signal: Float64s | None
    rpm: float | None


class _FirstSeen(NamedTuple):
    seconds: float
    strength: float


class Investigator:
    """Diagnoses now and then, and at once whenever the evidence moves.

    Signal is copied only while a diagnosis is due, so a healthy machine costs almost nothing.
    """

    def __init__(self, measurer: Measurer, baseline: Baseline | None) -> None:
        self._measurer, self._baseline = measurer, baseline
        self._window_seconds = measurer.plan.length / measurer.plan.rate
        self._waveforms = measurer.machine.indices("waveform")
        self._stretches: list[list[_Gathered]] = []
        self._origin = np.zeros(0)
        self._regime: int | None = None
        self._spoiled = np.zeros(len(self._waveforms), bool)  # in any window gathered
        self._due = self._unbroken = False
        self._seconds = self._wait = 0.0
        self._pause = ROUTINE_SECONDS
        self._evidence_db = 0.0
        self._recent: deque[dict[str, Finding]] = deque(maxlen=3)  # each diagnosis's news, by key
        self._first_seen: dict[str, _FirstSeen] = {}
        self.ignored = [False] * len(self._waveforms)  # channels that are not to be believed
        self.trusts_shaft = True  # the speed sensor, if there is one
        self.latest = Diagnosis()
        self.defects: list[Defect] = []  # the latest news that another recent diagnosis also had
        self.is_current = False  # whether `latest` dates from after the evidence last moved

    def notice(self, evidence_db: float) -> None:
        if abs(evidence_db - self._evidence_db) >= _CHANGE_DB:
            self._evidence_db, self._pause, self.is_current = evidence_db, 0.0, False
            # Once the part is known there is no hurry.
            self._wait = min(self._wait, _KNOWN_PART_SECONDS if self.defects else 0.0)

    def hurry(self) -> None:
        self._wait = 0.0

    def interrupt(self) -> None:
        """What was gathered still counts, or short runs would never be diagnosed."""
        self._unbroken = False

    def end_recording(self) -> bool:
        """One that is long enough is diagnosed alone, since the next may be at another speed."""
        windows = len(self._stretches[-1]) if self._stretches else 0
        return windows * self._window_seconds >= SHORTEST_WANTED and self.catch_up(True)

    def add(
        self,
        window: Window,
        measurement: Measurement,
        rpm: float | None,
        regime: int | None = None,
        elapsed: float = 0.0,
    ) -> None:
        """Take a window of running, at about `rpm`, `elapsed` seconds after the last if known."""
        self._seconds += measurement.seconds
        if window.after_gap:
            self.end_recording()
        if self._wait > 0:
            self._wait -= max(measurement.seconds, elapsed)
            return
        if rpm and self._stretches and speed_jumped(rpm, self._stretches[-1][-1].rpm):
            self._stretches.clear()
        # Each window has its own offset; a stretch must have one, or it would hold steps.
        offsets = window.offsets[self._waveforms]
        if window.after_gap or not (self._stretches and self._unbroken):
            self._unbroken = True
            self._stretches.append([])
            self._origin = offsets
        samples = measurement.samples + (offsets - self._origin).astype(np.float32)[:, None]
        self._stretches[-1].append(_Gathered(samples, self._measurer.shaft.signal(window), rpm))
        windows = sum(map(len, self._stretches))
        self._regime = regime
        self._spoiled = self._spoiled * (windows > 1) | self.ignored
        self._due = (
            windows * self._window_seconds >= wanted_seconds(self._measurer.machine, rpm)
            or len(self._stretches) >= _MOST_SNAPSHOTS
            or (windows + 1) * samples.size > _MOST_VALUES
        )

    def catch_up(self, even_if_short: bool = False) -> bool:
        """Diagnose if enough signal has been gathered; True if it had."""
        if not (self._stretches and (self._due or even_if_short)):
            return False
        measurer, baseline, regime = self._measurer, self._baseline, self._regime
        stretches = [self._join(windows) for windows in self._stretches]
        self._stretches.clear()
        self._due = False
        metrics = baseline.regimes[regime].metrics if baseline and regime is not None else None
        self.latest = diagnose(
            measurer.machine, stretches, measurer.plan.rate, metrics, motor=False
        )
        news = {found.key: found for found in self.latest.findings if self._is_news(found)}
        self._plan_next(news)
        self._recent.append(news)
        self._confirm(news)
        self.is_current = self._wait > 0 or len(self.defects) == len(news)
        return True

    def _plan_next(self, news: dict[str, Finding]) -> None:
        if news.keys() - {key for earlier in self._recent for key in earlier}:
            self._pause = 0.0  # a second opinion, at once
        elif news:
            self._pause = ROUTINE_SECONDS  # named twice alike; `notice` tells if things move
        self._wait = self._pause
        self._pause = min(ROUTINE_SECONDS, max(_FIRST_PAUSE_SECONDS, 3 * self._pause))

    def _confirm(self, news: dict[str, Finding]) -> None:
        recent = {key: found for earlier in self._recent for key, found in earlier.items()}
        self._first_seen = {
            key: self._first_seen.get(key, _FirstSeen(self._seconds, found.strength))
            for key, found in recent.items()
        }
        self.defects = []
        for key, found in news.items():
            if sum(key in earlier for earlier in self._recent) > 1:
                first = self._first_seen[key]
                lasted, grown = self._seconds - first.seconds, found.strength - first.strength
                self.defects.append(Defect(found, lasted, grown))

    def _join(self, windows: list[_Gathered]) -> Stretch:
        samples, signals, speeds = zip(*windows, strict=True)
        shaft, known = self._measurer.shaft, [rpm for rpm in speeds if rpm]
        turns = (
            shaft.turns(np.concatenate(signals)) if shaft.channel and self.trusts_shaft else None
        )
        rpm = float(np.median(known)) if known else None
        joined = np.concatenate(samples, axis=1)
        joined[self._spoiled] = 0
        return Stretch(joined, rpm, turns)

    def _is_news(self, finding: Finding) -> bool:
        baseline = self._baseline
        if baseline is None or finding.key not in baseline.strengths:
            return True
        margin = _NEWS_DB * (2 if finding.key in baseline.named else 1)
        return finding.strength >= baseline.strengths[finding.key] + margin
