"""Slow sensors that fall silent or freeze."""

import math

from gearwarden.models.decision.alarms import AlarmBook, Rule
from gearwarden.models.events import Condition
from gearwarden.models.machine.description import Channel

MISSED_READINGS = 30
FROZEN_READINGS = 100
_RULE = Rule("sensor", raise_after=1, clear_after=5)


class SensorWatch:
    """`interval` is its usual number of rows for each value; a `noisy` one never stays put."""

    def __init__(self, channel: Channel, interval: float, noisy: bool, book: AlarmBook) -> None:
        self._channel, self._alarm = channel, f"sensor.{channel.name}"
        self._patience = round(MISSED_READINGS * interval)
        self._noisy = noisy
        self._book = book
        self._missed = self._repeats = 0
        self._last = math.nan

    def observe(self, value: float, running: bool) -> None:
        if not math.isfinite(value):
            self._missed += 1
            if self._missed >= self._patience:
                self._book.observe(self._alarm, _RULE, missing_values(self._channel))
            return
        self._missed = 0
        if self._noisy and value == self._last:
            self._repeats += running  # at rest, a sensor may well read a constant zero
            if self._repeats >= FROZEN_READINGS:
                stuck = _fault(self._channel, "flat_line", f"is stuck at {value:.4g}")
                self._book.observe(self._alarm, _RULE, stuck)
            return
        self._last, self._repeats = value, 0
        self._book.observe(self._alarm, _RULE, None)


def missing_values(channel: Channel) -> Condition:
    return _fault(channel, "non_finite", "has stopped giving values")


def _fault(channel: Channel, fault: str, words: str) -> Condition:
    message = f"Sensor {channel.name} {words}. Check its cable and supply."
    return Condition("warning", message, {"fault": fault, "channel": channel.name})
