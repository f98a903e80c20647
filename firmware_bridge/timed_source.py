"""A source whose stated rate is only nominal, given out at the rate that it is measured to have."""

import logging
import time
from collections import deque
from collections.abc import Callable

from gearwarden.firmware_bridge.rate_meter import RateMeter
from gearwarden.firmware_bridge.source import Block, Source, SourceError

log = logging.getLogger(__name__)

FIRST_SECONDS = 3.0  # the first samples wait this long, so that none goes out at a wrong rate
FIRST_READS = 60
RECHECK_SECONDS = 60.0
# Further off than this, it is a replay or another stream than the machine file describes.
SLOWEST, FASTEST = 0.5, 1.5
FIRST_DIFFERENCE = 0.003  # a smaller error is not worth an odd rate
LATER_DIFFERENCE = 0.01  # a change of rate costs a gap


class TimedSource(Source):
    def __init__(self, inner: Source, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(inner.stream, inner.place)
        self._inner, self._clock = inner, clock
        self.usual_wait = inner.usual_wait
        self._stated = self._rate = 0.0  # zero until the first samples have been timed
        self._meter = RateMeter()
        self._waiting: deque[Block] = deque()
        self._proposed: float | None = None
        self._failure: SourceError | None = None

    def open(self) -> None:
        self._inner.open()
        self._meter, self._failure = RateMeter(), None
        self.full_scale = self._inner.full_scale

    def read(self, wanted: int = 1) -> Block | None:
        if not self._rate:
            self._time_first_samples()
            if not self._rate:
                return None
        if self._waiting:
            block = self._waiting.popleft()
        elif self._failure:
            raise self._failure
        elif fresh := self._inner.read(wanted):
            block = fresh
            self._recheck(block)
        else:
            return None
        block.sample_rate = self._rate
        return block

    def close(self) -> None:
        self._inner.close()

    def hint(self) -> str:
        return self._inner.hint()

    def is_holding_back(self) -> bool:
        return bool(self._waiting)

    def _time_first_samples(self) -> None:
        try:
            block = self._inner.read(max(1, round(self._stated * FIRST_SECONDS / FIRST_READS)))
        except SourceError as error:
            if not self._waiting:
                raise
            block, self._failure = None, error  # raised once what came before it has gone out
        if block:
            self._stated = block.sample_rate or self.stated_rate()
            block.time = time.time() - len(block.samples) / self._stated
            self._waiting.append(block)
            self._meter.note(self._clock(), len(block.samples), block.gap)
            count = sum(len(each.samples) for each in self._waiting)
            too_fast = count > FASTEST * self._stated * FIRST_SECONDS
            if self._meter.seconds < FIRST_SECONDS and not too_fast:
                return
        if self._waiting:
            measured = self._measure() or self._stated
            differs = abs(measured / self._stated - 1) > FIRST_DIFFERENCE
            self._use(measured if differs else self._stated)

    def _recheck(self, block: Block) -> None:
        """For a clock that drifts, or that could not be timed while the computer was starting."""
        if block.sample_rate and block.sample_rate != self._stated:
            self._stated = self._rate = block.sample_rate
            self._meter = RateMeter()
        self._meter.note(self._clock(), len(block.samples), block.gap)
        if self._meter.seconds < RECHECK_SECONDS:
            return
        earlier, measured = self._proposed, self._measure()
        self._proposed = measured
        agreed = earlier and measured and abs(measured / earlier - 1) < FIRST_DIFFERENCE
        if agreed and measured and abs(measured / self._rate - 1) > LATER_DIFFERENCE:
            self._use(measured)

    def _measure(self) -> float | None:
        measured, self._meter = self._meter.rate(), RateMeter()
        if measured and SLOWEST <= measured / self._stated <= FASTEST:
            return float(f"{measured:.4g}")
        return None

    def _use(self, rate: float) -> None:
        if rate != self._stated:
            log.info("%s: measured at %g Hz, not the stated %g", self.place, rate, self._stated)
        self._rate = rate
