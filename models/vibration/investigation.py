"""When to run the costly diagnosis, and which of its findings are news."""

from collections import deque

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.diagnose import diagnose, wanted_seconds
from gearwarden.models.diagnosis.results import Diagnosis, Finding, Stretch
from gearwarden.models.measure.features import Measurement, Measurer
from gearwarden.models.measure.windows import Window
from gearwarden.models.vibration.baseline import Baseline

ROUTINE_SECONDS = 120.0
_SNAPSHOT_SECONDS = 10.0  # what a snapshot counts for, since the machine ran on between them
_MOST_SNAPSHOTS = 5
_MOST_VALUES = 1 << 21
_KNOWN_PART_SECONDS = 20.0
_CHANGE_DB = 2.0
_NEWS_DB = 3.0  # over the strongest seen in training; twice that if training named it too

_Piece = tuple[Float32s, Float64s | None, float | None]


class Investigator:
    """Diagnoses now and then, and at once whenever the evidence moves.

    Signal is copied only while a diagnosis is due, so a healthy machine costs almost nothing.
    """

    def __init__(self, measurer: Measurer, baseline: Baseline | None) -> None:
        self._measurer = measurer
        self._baseline = baseline
        self._window_seconds = measurer.plan.length / measurer.plan.rate
        self._stretches: list[list[_Piece]] = []
        self._origin = np.zeros(0)
        self._regime: int | None = None
        self._due = False
        self._wait = 0.0
        self._pause = ROUTINE_SECONDS
        self._evidence_db = 0.0
        self._recent: deque[set[str]] = deque(maxlen=3)
        self.latest = Diagnosis()
        self.news: list[Finding] = []

    def confirmed(self) -> Finding | None:
        """The strongest new finding that another recent diagnosis also made."""
        repeated = (f for f in self.news if sum(f.key in keys for keys in self._recent) > 1)
        return next(repeated, None)

    def notice(self, evidence_db: float) -> None:
        if abs(evidence_db - self._evidence_db) >= _CHANGE_DB:
            self._evidence_db = evidence_db
            self._pause = 0.0
            # Once the part is known there is no hurry.
            self._wait = min(self._wait, _KNOWN_PART_SECONDS if self.confirmed() else 0.0)

    def interrupt(self) -> None:
        self._stretches.clear()

    def add(
        self, window: Window, measurement: Measurement, rpm: float | None, regime: int | None = None
    ) -> None:
        """Take a window of running."""
        if self._wait > 0:
            self._wait -= max(self._window_seconds, _SNAPSHOT_SECONDS * window.after_gap)
            return
        machine = self._measurer.machine
        rpm = rpm or machine.rpm
        if not rpm:
            return
        # Each window has its own offset; a stretch must have one, or it would hold steps.
        offsets = window.offsets[machine.indices("waveform")]
        if window.after_gap or not self._stretches:
            self._stretches.append([])
            self._origin = offsets
        samples = measurement.samples + (offsets - self._origin).astype(np.float32)[:, None]
        self._stretches[-1].append((samples, self._measurer.shaft.signal(window), rpm))
        windows = sum(map(len, self._stretches))
        self._regime = regime
        self._due = (
            windows * self._window_seconds >= wanted_seconds(machine, rpm)
            or len(self._stretches) >= _MOST_SNAPSHOTS
            or (windows + 1) * samples.size > _MOST_VALUES
        )

    def catch_up(self, even_if_short: bool = False) -> bool:
        """Diagnose if enough signal has been gathered; True if it had."""
        if not (self._stretches and (self._due or even_if_short)):
            return False
        self._due = False
        self._diagnose(self._regime)
        return True

    def _diagnose(self, regime: int | None) -> None:
        measurer, baseline = self._measurer, self._baseline
        stretches = [self._join(pieces) for pieces in self._stretches]
        self._stretches.clear()
        self.latest = diagnose(
            measurer.machine,
            stretches,
            measurer.plan.rate,
            baseline.regimes[regime].metrics if baseline and regime is not None else None,
        )
        self.news = [finding for finding in self.latest.findings if self._is_news(finding)]
        keys = {finding.key for finding in self.news}
        if baseline and keys != (self._recent[-1] if self._recent else set()):
            self._pause = 0.0
        elif baseline and keys:
            self._pause = ROUTINE_SECONDS  # named twice alike; `notice` tells if things move
        self._recent.append(keys)
        self._wait = self._pause
        self._pause = min(ROUTINE_SECONDS, max(_SNAPSHOT_SECONDS / 2, 3 * self._pause))

    def _join(self, pieces: list[_Piece]) -> Stretch:
        samples, signals, speeds = zip(*pieces, strict=True)
        shaft = self._measurer.shaft
        turns = shaft.turns(np.concatenate(signals)) if shaft.channel else None
        return Stretch(np.concatenate(samples, axis=1), float(np.median(speeds)), turns)

    def _is_news(self, finding: Finding) -> bool:
        baseline = self._baseline
        if baseline is None or finding.key not in baseline.strengths:
            return True
        margin = _NEWS_DB * (2 if finding.key in baseline.named else 1)
        return finding.strength >= baseline.strengths[finding.key] + margin
