"""The one word for a machine, which every command, page and output shows."""

from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

from gearwarden.models.events import Event, Judged, OperatingState

# Worst first. "suspect" was judged and is not clear, but nothing calls a person out yet.
Standing = Literal["danger", "warning", "not_judged", "suspect", "learning", "stopped", "healthy"]

WARNING_HEALTH = 50.0


class Known(Protocol):
    """What was last seen of a machine: a Reading, or a gateway's report of one."""

    @property
    def state(self) -> OperatingState: ...
    @property
    def health(self) -> float | None: ...
    @property
    def doubt(self) -> str: ...
    @property
    def last_judged(self) -> Judged | None: ...
    @property
    def stopped_since(self) -> float | None: ...


class Verdict(Struct, frozen=True):
    standing: Standing
    reason: str = ""  # a sentence; empty only for "healthy"
    last_judged: Judged | None = None
    stopped_since: float | None = None  # Unix seconds


def give_verdict(
    known: Known | None, alarms: Iterable[Event], *, learning: bool = False, unheard: str = ""
) -> Verdict:
    """Healthy is what remains when every reason for doubt has been ruled out.

    `alarms` are the machine's active ones, shelved or not. `unheard` says why `known` may be out
    of date, such as a silent source or gateway.
    """
    standing, reason = _standing(known, list(alarms), learning, unheard)
    since = known.stopped_since if known and not unheard else None
    return Verdict(standing, reason, known.last_judged if known else None, since)


def _standing(
    known: Known | None, alarms: list[Event], learning: bool, unheard: str
) -> tuple[Standing, str]:
    worst_first = sorted(alarms, key=lambda alarm: -alarm.level)
    on_machine = [alarm for alarm in worst_first if alarm.kind == "machine"]
    if on_machine and on_machine[0].severity != "info":
        return on_machine[0].severity, on_machine[0].message
    if unheard or known is None:
        return "not_judged", unheard or "Nothing has been measured yet."
    for alarm in worst_first:
        if alarm.severity != "info":  # a sensor, a source or the model is at fault
            return "not_judged", alarm.message
    if learning:
        return "learning", "A baseline is being learned. Only limits and sensors are checked."
    if known.state == "stopped":
        return "stopped", known.doubt or "The machine is not running."
    if known.doubt or known.state != "running" or known.health is None:
        return "not_judged", known.doubt or "It is not running in a way that a model knows."
    if known.health <= WARNING_HEALTH:
        return "suspect", "It is past a limit, but has not been for long enough to raise an alarm."
    for alarm in on_machine:
        if alarm.evidence.get("fault"):
            return "suspect", alarm.message
    return "healthy", ""
