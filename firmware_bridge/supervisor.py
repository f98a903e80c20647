"""The one loop around a source: it waits for the device, reopens it, and says what is wrong.

for item in Supervisor(source).run(stop):
    match item:
        case StreamInfo(): ...  # before the first block, and whenever the rate changes
        case Block(): ...
        case Notice(): ...      # an alarm to set or, with no severity, to clear
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Literal

import numpy as np

from gearwarden.firmware_bridge.row_interval import RowInterval
from gearwarden.firmware_bridge.source import Block, Source, SourceError, StreamInfo

log = logging.getLogger(__name__)

SILENCE, GAPS, RATE, PARTIAL = ALARMS = ("silence", "gaps", "rate", "no_answer")
SILENCE_SECONDS = 10.0
# After this many silences in this time, the alarm clears only once samples have come steadily.
CHATTER, CHATTER_SECONDS, STEADY_SECONDS = 4, 600.0, 30.0
GAPS_SECONDS = 30.0
PAUSE_SECONDS = 2.0  # a longer pause in a waveform is a gap, whatever the source says
RETRY_SECONDS, HOPELESS_RETRY_SECONDS = 0.5, 10.0
RATE_SECONDS = 4.0
RATE_RAISE, RATE_CLEAR = 0.05, 0.03  # MEMS clocks are off by a percent or two


@dataclass(frozen=True, slots=True)
class Notice:
    """A sensor alarm. Each of ALARMS is cleared once at first, for one left from an earlier run."""

    alarm: str
    severity: Literal["info", "warning"] | None
    message: str = ""
    evidence: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Counters:
    samples: int = 0
    lost: int = 0  # known to be missing; not every gap tells its size
    gaps: int = 0
    failures: int = 0  # of an open source
    measured_rate: float | None = None


def unknown_meanwhile(channels: Sequence[str]) -> str:
    """The end of a source's alarm: these channels raise none of their own."""
    return f" Unknown meanwhile: {', '.join(channels)}." if channels else ""


class Supervisor:
    def __init__(
        self,
        source: Source,
        *,
        window: float | None = None,
        silence: float | None = None,
        check: Callable[[Block], bool] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Given the seconds in a `window`, blocks are few and large, yet prompt at its end.

        `check` sees each block first. It may raise SourceError, or return False to drop it.
        """
        self.source = source
        self.window = window
        self.counters = Counters()
        self.last_error: SourceError | None = None  # of the latest attempt to open or read
        # The columns missing from the latest block for which PARTIAL is on, or is being awaited.
        self.unanswered: frozenset[int] = frozenset()
        self.heartbeat = clock()  # moves on while the loop turns, with or without a sensor
        self._silence, self._check, self._clock = silence, check, clock
        self._info: StreamInfo | None = None
        self._raised: dict[str, bool] = {}
        self._gap = False
        self._window_samples = 1
        self._since_gap = 0
        self._last_block = self._last_window = self._last_complete = self._opened = clock()
        self._row_interval = RowInterval(source.usual_wait)
        self._flowing_since: float | None = None
        self._silences: deque[float] = deque(maxlen=CHATTER)
        self._span_start: float | None = None
        self._span_samples = self._spans_off = 0

    def mark_gap(self) -> None:
        """The caller dropped a block: flag the next one, and count windows from there."""
        self._gap = True

    def run(self, stop: Event) -> Iterator[StreamInfo | Block | Notice]:
        """Until `stop` is set. The device is released when the iterator ends or is closed."""
        self._last_block = self._last_window = self._last_complete = failing_since = self._clock()
        while not stop.is_set():
            try:
                yield from self._stream(stop)
            except SourceError as error:
                if str(error) != str(self.last_error):
                    log.warning("%s", error)
                if not self.last_error:
                    failing_since = self._clock()
                self.last_error = error
            finally:
                self.source.close()
            self._gap, self._span_start = self._info is not None, None
            if failure := self.last_error:
                self.heartbeat = self._clock()
                patience = self._silence or SILENCE_SECONDS
                if not failure.retry or self.heartbeat - failing_since >= patience:
                    yield from self._fall_silent(f"No samples from {failure}.")
                # Even a hopeless source is tried again: someone may flash the board meanwhile.
                stop.wait(RETRY_SECONDS if failure.retry else HOPELESS_RETRY_SECONDS)

    def _stream(self, stop: Event) -> Iterator[StreamInfo | Block | Notice]:
        """One connection. Ends on a hang, since opening the port again resets most boards."""
        self.source.open()
        self._opened = self._clock()
        while not stop.is_set():
            try:
                block = self.source.read(
                    self._window_samples - self._since_gap % self._window_samples
                )
            except SourceError:
                self.counters.failures += 1
                raise
            self.heartbeat = now = self._clock()
            if block:
                if not self._check or self._check(block):
                    yield from self._accept(block, now)
                continue
            if self.source.is_holding_back():
                continue
            quiet = now - self._last_block
            if self._info and (rate := self._info.sample_rate) and quiet > PAUSE_SECONDS + 3 / rate:
                self._gap, self._span_start = True, None
            patience = self.patience()
            if quiet >= patience:
                words = f"No samples from {self.source.place} for {quiet:.0f} s"
                yield from self._fall_silent(self._explain(words))
                # A board needs a few seconds to boot, and as long as ever to send a row.
                if now - self._opened >= max(patience, SILENCE_SECONDS + self.source.usual_wait):
                    self.last_error = None
                    return

    def patience(self) -> float:
        """Seconds without a sample that make a silence, and a slow value stale."""
        if self._silence:
            return self._silence
        if not self.source.telemetry:
            rate = (self._info or self.source.stream).sample_rate or 1.0
            return max(SILENCE_SECONDS, 10 / rate) + self.source.usual_wait
        return self._row_interval.stale_after()

    def _accept(self, block: Block, now: float) -> Iterator[StreamInfo | Block | Notice]:
        if self.last_error:
            log.info("%s: receiving", self.source.place)
            self.last_error = None
        if not self._info or self._info.sample_rate != block.sample_rate:
            self._gap, self._span_start = self._info is not None, None
            self._info = replace(self.source.stream, sample_rate=block.sample_rate)
            yield self._info
        elif not block.sample_rate:
            self._row_interval.note(now - self._last_block, after_outage=self._gap)
        if self._flowing_since is None:
            self._flowing_since = self._last_window = self._last_complete = now
        self._last_block = now
        self._window_samples = max(1, round((self.window or 0) * (block.sample_rate or 0)))
        block.gap, self._gap = block.gap or self._gap, False
        count = len(block.samples)
        self._since_gap = count + (0 if block.gap else self._since_gap)
        self.counters.samples += count
        self.counters.lost += block.lost
        self.counters.gaps += block.gap
        chattering = len(self._silences) == CHATTER and now - self._silences[0] < CHATTER_SECONDS
        if not chattering or now - self._flowing_since >= STEADY_SECONDS:
            yield from self._clear(SILENCE)
        parts = list(self._judge_parts(block, now))  # `unanswered` goes with the block
        yield block
        yield from self._judge_gaps(now)
        yield from parts
        if block.sample_rate:
            yield from self._judge_rate(count, block.sample_rate, now)

    def _fall_silent(self, message: str) -> Iterator[Notice]:
        if self._flowing_since is not None:
            self._silences.append(self._clock())
        self._flowing_since = None
        yield from self._raise(SILENCE, "warning", message)

    def _judge_gaps(self, now: float) -> Iterator[Notice]:
        """No window spans a gap, so gaps that are too close leave the machine unwatched."""
        if self._since_gap >= self._window_samples:
            self._last_window = now
            yield from self._clear(GAPS)
        elif now - self._last_window > GAPS_SECONDS + 3 * (self.window or 0):
            words = f"Samples from {self.source.place} are too broken by gaps to fill a window"
            yield from self._raise(GAPS, "warning", self._explain(words))

    def _judge_parts(self, block: Block, now: float) -> Iterator[Notice]:
        if not (absent := self.source.absent_part()):
            self._last_complete, self.unanswered = now, frozenset()
            yield from self._clear(PARTIAL)
            return
        missing = frozenset(np.flatnonzero(np.isnan(block.samples).any(axis=0)).tolist())
        # Once raised, it does not speak for a channel that fails later.
        self.unanswered = missing & self.unanswered if self._raised.get(PARTIAL) else missing
        if now - self._last_complete >= self.patience() and not self.source.part_may_come():
            names = [self.source.stream.names[column] for column in sorted(missing)]
            words = f"{self.source.place}: {absent}.{unknown_meanwhile(names)}"
            yield from self._raise(PARTIAL, "warning", words)

    def _judge_rate(self, count: int, stated: float, now: float) -> Iterator[Notice]:
        if self._span_start is None or self.source.is_holding_back():
            self._span_start, self._span_samples = now, 0
            return
        self._span_samples += count
        if now - self._span_start < max(RATE_SECONDS, 200 / stated):
            return
        self.counters.measured_rate = measured = self._span_samples / (now - self._span_start)
        self._span_start, self._span_samples = now, 0
        error = measured / stated - 1
        # A delay makes one span slow and the next fast; a wrong rate keeps to one side.
        side = (error > RATE_RAISE) - (error < -RATE_RAISE)
        lasting, self._spans_off = side and side == self._spans_off, side
        if lasting:
            words = (
                f"{self.source.place} delivers {measured:,.0f} samples a second, not the "
                f"{stated:,.6g} stated"
            )
            evidence = {"measured_rate": round(measured, 1), "stated_rate": stated}
            yield from self._raise(RATE, "info", self._explain(words), evidence)
        elif abs(error) < RATE_CLEAR:
            yield from self._clear(RATE)

    def _explain(self, words: str) -> str:
        hint = self.source.hint()
        return f"{words}: {hint}." if hint else f"{words}."

    def _raise(
        self,
        alarm: str,
        severity: Literal["info", "warning"],
        message: str,
        evidence: dict[str, float] | None = None,
    ) -> Iterator[Notice]:
        if not self._raised.get(alarm):
            self._raised[alarm] = True
            yield Notice(alarm, severity, message, evidence or {})

    def _clear(self, alarm: str) -> Iterator[Notice]:
        if self._raised.get(alarm, True):
            self._raised[alarm] = False
            yield Notice(alarm, None)
