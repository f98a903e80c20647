"""The limits that a person set, which need no model: low, high, ISO zones and the analyst's."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from gearwarden.models.events import Severity
from gearwarden.models.machine.description import Channel, Limit, Machine
from gearwarden.models.measure.velocity import zone_limits

LimitRule = Literal["low", "high", "iso_zone", "analyst_limit"]


class Bound(Struct, frozen=True):
    rule: LimitRule
    channel: str
    subject: str  # what is measured, in words; empty for the channel's own value
    unit: str
    limit: float
    severity: Severity
    delay: float | None = None  # seconds, in place of the usual persistence


class Breach(Struct, frozen=True):
    bound: Bound
    value: float
    seconds: float = 0.0  # for which it has been passed


def safety_bounds(channel: Channel, subject: str = "") -> list[Bound]:
    limits: dict[LimitRule, float | None] = {"low": channel.low, "high": channel.high}
    return [
        Bound(rule, channel.name, subject, channel.unit, limit, "danger")
        for rule, limit in limits.items()
        if limit is not None
    ]


def zone_bounds(machine: Machine, channel: Channel) -> list[Bound]:
    if not (zones := zone_limits(machine)):
        return []
    return [
        Bound("iso_zone", channel.name, "velocity", "mm/s", zones[1], "warning"),
        Bound("iso_zone", channel.name, "velocity", "mm/s", zones[2], "danger"),
    ]


def analyst_bounds(limit: Limit, channel: Channel) -> list[Bound]:
    levels: dict[Severity, float | None] = {"warning": limit.warning, "danger": limit.danger}
    return [
        Bound("analyst_limit", channel.name, limit.subject, limit.unit, at, severity, limit.delay)
        for severity, at in levels.items()
        if at is not None
    ]


class LimitWatch:
    """Holds each of several measured values against its own bounds."""

    def __init__(self, bounds: Sequence[Sequence[Bound]]) -> None:
        self._bounds = bounds
        self._lasted: dict[Bound, float] = {}

    def passed(self, values: Sequence[float], seconds: float, running: bool) -> list[Breach]:
        """`values` stand for the last `seconds`. NaN and a stop hold a delay's clock."""
        breaches = []
        for value, bounds in zip(values, self._bounds, strict=True):
            for bound in bounds:
                if value < bound.limit if bound.rule == "low" else value > bound.limit:
                    # Nothing is known of the time before the first value that passes.
                    lasted = self._lasted[bound] = self._lasted.get(bound, -seconds) + seconds
                    breaches.append(Breach(bound, value, lasted))
                elif running and self._lasted and value == value and bound in self._lasted:
                    # A level that wavers about its limit still gets there in the end.
                    self._lasted[bound] = min(self._lasted[bound], bound.delay or 0) - 2 * seconds
                    if self._lasted[bound] <= 0:
                        del self._lasted[bound]
        return breaches
