"""What is told and kept of one machine's readings: state, trends, spectra and captures."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.context import Context
from gearwarden.agent.delivery.dispatcher import UNNUMBERED
from gearwarden.agent.host.files import Archive
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.captures import Recorder, save_blocks, suffix
from gearwarden.agent.monitoring.scoring import Scoring
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.monitoring.trends import DAY_SECONDS, LineRation, Summary, TrendLog, short
from gearwarden.agent.protocol.commands import Refusal
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.agent.protocol.messages import Learning, State
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.events import Event, Reading
from gearwarden.models.machine.description import Machine

MOST_CAPTURES = 1000
# Of one sensor alarm or info: a loose plug would otherwise write all day, and push out the rest.
CAPTURED_REPEATS_A_DAY = 4
FIRST_TREND_SECONDS = 10.0  # a new chart need not stay empty for a whole period
# Changes of operating state that are told at once, in each trend period; a machine that cycles
# would otherwise spend the day's traffic on them.
PROMPT_CHANGES = 2
RIGHT_OF_WAY_SECONDS = 0.03  # for an alarm to get out, ahead of spectra and diagnosis


class ReadingLog:
    """For the machine's scoring thread. Periods are counted in signal time."""

    def __init__(
        self,
        machine: Machine,
        config: MonitorConfig,
        folder: Path,
        context: Context,
        facts: Callable[[], State],
        scoring: Scoring,
    ) -> None:
        """`facts` gives the fields of State that no reading holds."""
        self._machine, self._config, self._context = machine, config, context
        self._facts, self._scoring = facts, scoring
        self.model: str | None = None  # the version of the one that judges
        self._periods, storage = context.config.report, context.config.storage
        self.captures = Archive(folder / "captures", storage.captures_mb * 1e6, MOST_CAPTURES)
        self.trends = TrendLog(
            folder / "trends", storage.trends_mb * 1e6, self._periods.trend_seconds
        )
        self._rate: float | None = None
        self._recorder = Recorder(None, 0, 0)
        self._capture: str | None = None  # the one begun at this very moment
        self._captured: dict[str, deque[float]] = defaultdict(
            partial(deque, maxlen=CAPTURED_REPEATS_A_DAY)
        )
        self._lines = LineRation(machine)
        self._summary = Summary(self._lines)
        self.latest: Reading | None = None
        self._changes = 0
        self._told_clear = False
        self._learning: tuple[str, bool] | None = None
        self._samples = 0
        self._signal_seconds = 0.0
        self._started = time.monotonic()
        self._trend_due = min(FIRST_TREND_SECONDS, self._periods.trend_seconds)
        self._spectra_due = 0.0

    def begin_stream(self, rate: float | None) -> None:
        self._recorder.finish()
        self._rate, self._samples, self._signal_seconds = rate, 0, self._seconds()
        self._recorder = Recorder(rate, self._config.capture_before, self._config.capture_after)

    def add(self, block: TimedBlock) -> None:
        self._recorder.add(block)
        self._samples += len(block.samples)
        self._capture = None

    def pause(self) -> None:
        """The stream has stopped, for now or for good."""
        self._recorder.finish()

    def note(self, reading: Reading, alarms: AlarmLink) -> None:
        earlier, self.latest = self.latest, reading
        self._summary.add(reading)
        if reading.events:
            self._tell_events(reading.events, alarms)
        elif self._told_clear and not _is_clear(reading):  # green is never left standing
            self._changes += 1
            self.tell_state()
        elif not earlier or _is_news(earlier, reading):
            self._tell_change()
        now = self._seconds() + 1e-6
        if now >= self._trend_due:
            self._trend_due = _next_due(self._trend_due, self._periods.trend_seconds, now)
            self.tell_trend()
        if now >= self._spectra_due and reading.state not in ("stopped", "settling"):
            self._spectra_due = _next_due(self._spectra_due, self._periods.spectra_seconds, now)
            self._tell_spectra("periodic")

    def note_learning(self, learning: Learning) -> None:
        earlier, self._learning = self._learning, (learning.paused, learning.progress == 1)
        if earlier and earlier[1] != self._learning[1]:
            self.tell_state()
        elif earlier != self._learning:
            self._tell_change()

    def _tell_events(self, events: list[Event], alarms: AlarmLink) -> None:
        events = [
            replace(
                event, evidence=self.with_capture(event.alarm, event.evidence, _calls_out(event))
            )
            if event.event == "raise"
            else event
            for event in events
        ]
        alarms.take(events, with_model=self._scoring.model is not None)
        if self._learning:
            alarms.now()  # so that the state says whether they pause it
        self.tell_state()
        time.sleep(RIGHT_OF_WAY_SECONDS)
        if any(event.event == "raise" and event.kind == "machine" for event in events):
            self._tell_spectra("alarm")

    def tell_state(self) -> None:
        state, reading = self._facts(), self.latest
        self._told_clear = bool(reading and state.connected and _is_clear(reading))
        if reading and state.connected:
            state = replace(
                state,
                state=reading.state,
                health=_rounded(reading.health),
                rpm=_rounded(reading.rpm),
                regime=reading.regime,
                prognosis=reading.prognosis,
                doubt=reading.doubt,
                stopped_since=reading.stopped_since,
            )
        state = replace(state, last_judged=reading and reading.last_judged)
        self._context.post(partial(self._context.reporter.update, state))

    def tell_trend(self) -> None:
        summary, self._summary, self._changes = self._summary, Summary(self._lines), 0
        if not summary.windows:
            return
        context, name = self._context, self._machine.name
        trend = Trend(**UNNUMBERED, machine=name, id="", model=self.model, **summary.fields())

        def keep(line: str) -> None:
            context.chores.do(partial(self.trends.append, line))

        context.post(partial(context.reporter.trend, trend, keep))
        self.tell_state()

    def start_afresh(self) -> None:
        """Another model takes over, whose scores are not to be averaged with this one's."""
        self.latest = self._learning = None
        self.tell_trend()

    def with_capture(
        self, alarm: str, evidence: dict[str, Any], always: bool = False
    ) -> dict[str, Any]:
        """Start a capture, which alarms raised at the same moment share."""
        if self._recorder.empty or not (always or self._capture or self._may_capture(alarm)):
            return evidence
        self._capture = self._capture or self._begin_capture(Future())
        return {**evidence, "capture": self._capture}

    def capture_now(self) -> Future[Path]:
        if self._recorder.empty or not self._facts().connected:
            raise Refusal("no samples are arriving")
        saved: Future[Path] = Future()
        self._capture = self._begin_capture(saved, wait=self._rate is not None)
        self._tell_spectra("capture")
        return saved

    def _may_capture(self, alarm: str) -> bool:
        now, recent = time.monotonic(), self._captured[alarm]
        if len(recent) == recent.maxlen and now - recent[0] < DAY_SECONDS:
            return False
        recent.append(now)
        return True

    def _begin_capture(self, saved: Future[Path], wait: bool = True) -> str:
        path, rate = self.captures.next_path(suffix(self._machine)), self._rate

        def save(blocks: list[TimedBlock]) -> None:
            try:
                save_blocks(path, self._machine, rate, blocks)
            except OSError as error:
                saved.set_exception(error)
                raise
            saved.set_result(path)
            self.captures.prune()

        self._recorder.begin(lambda blocks: self._context.chores.do(partial(save, blocks)), wait)
        return path.name

    def _tell_change(self) -> None:
        self._changes += 1
        if self._changes <= PROMPT_CHANGES:
            self.tell_state()

    def _tell_spectra(self, cause: Literal["periodic", "alarm", "capture"]) -> None:
        context = self._context
        if context.config.mqtt and (spectra := self._scoring.spectra()):
            capture = None if cause == "periodic" else self._capture
            name = self._machine.name
            report = SpectraReport(
                **UNNUMBERED, machine=name, id="", cause=cause, spectra=spectra, capture=capture
            )
            context.post(partial(context.reporter.spectra, report))

    def _seconds(self) -> float:
        if self._machine.kind == "telemetry":
            return time.monotonic() - self._started
        return self._signal_seconds + self._samples / (self._rate or 1)


def _calls_out(event: Event) -> bool:
    return event.kind == "machine" and event.severity != "info"


def _is_clear(reading: Reading) -> bool:
    return give_verdict(reading, ()).standing == "healthy"


def _is_news(earlier: Reading, reading: Reading) -> bool:
    if reading.health is not None and earlier.health is None:
        return True
    if _is_clear(reading) != _is_clear(earlier):
        return True
    return reading.state != earlier.state and reading.state != "settling"


def _next_due(due: float, period: float, now: float) -> float:
    return due + period if due + period > now else now + period


def _rounded(value: float | None) -> float | None:
    return short(value) if value is not None and math.isfinite(value) else None
