"""The life of one alarm, as gateway and console both follow it.

Nothing here reads a clock. `now` is in seconds on whichever clock the caller keeps, and only
lengths of time cross the wire, so two clocks never have to agree.
"""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gearwarden.models.events import SEVERITY_LEVEL, Event, Severity

# Why an alarm ended. Only "measured" says that its cause is gone.
Ending = Literal[
    "measured",
    "accepted",  # a person said that this running is normal
    "new_baseline",  # a person had the machine, or one sensor, learned afresh
    "model_changed",
    "settings_changed",
    "machine_renamed",  # it goes on under the new name
    "machine_removed",
    "expired",  # it told of something that happened once
    "unknown",  # the gateway no longer lists it, and has not said why
]
# The states of ISA-18.2.
Phase = Literal["unacknowledged", "acknowledged", "shelved", "cleared, unacknowledged", "cleared"]


class Seen(Struct, frozen=True, forbid_unknown_fields=True):
    """An alarm as a person saw it when they decided to act."""

    severity: Severity
    since: str | None = None  # ActiveAlarm.since, which tells one occurrence from the next


class Shelf(Struct, frozen=True):
    level: int  # anything more severe ends the shelving
    ends: float  # on the clock of `now`
    by: str = ""
    note: str = ""


class Details(Struct, frozen=True):
    """The parts of an event's `evidence` that say who did what."""

    by: str = ""
    note: str = ""
    order: str = ""  # the id of the order behind it
    ending: Ending = "measured"  # of a clear
    seconds: float | None = None  # of a shelving
    until: str | None = None
    capture: str | None = None


class AlarmState(Struct, frozen=True):
    """Each method gives the state that follows. A new one is an alarm that was never raised."""

    active: bool = False
    level: int = 0  # the highest of this occurrence
    since: str | None = None
    acknowledged_by: str | None = None
    shelf: Shelf | None = None  # outlasts a clear, to quiet an alarm that comes and goes
    ending: Ending | None = None
    ended_by: str = ""

    def at(self, now: float) -> "AlarmState":
        """With a shelving that has run out taken off."""
        return self.unshelved() if self.shelf and now >= self.shelf.ends else self

    def raised(self, level: int, time: str | None) -> "AlarmState":
        shelf = self.shelf if self.shelf and level <= self.shelf.level else None
        if not self.active:
            return AlarmState(active=True, level=level, since=time, shelf=shelf)
        if level <= self.level:
            return self
        return replace(self, level=level, acknowledged_by=None, shelf=shelf)

    def ended(self, ending: Ending, by: str = "") -> "AlarmState":
        return replace(self, active=False, ending=ending, ended_by=by) if self.active else self

    def acknowledged(self, by: str) -> "AlarmState":
        return replace(self, acknowledged_by=self.acknowledged_by or by)

    def shelved(self, shelf: Shelf) -> "AlarmState":
        return replace(self, shelf=shelf)

    def unshelved(self) -> "AlarmState":
        """An alarm that is still on asks to be acknowledged again."""
        if self.shelf is None:
            return self
        acknowledged_by = None if self.active else self.acknowledged_by
        return replace(self, shelf=None, acknowledged_by=acknowledged_by)

    def after(self, event: Event, now: float) -> "AlarmState":
        """`now` is the moment of the event."""
        state, details = self.at(now), details_of(event)
        match event.event:
            case "raise" | "update":
                return state.raised(event.level, event.time)
            case "clear":
                return state.ended(details.ending, details.by)
            case "acknowledge":
                return state.acknowledged(details.by or "someone")
            case "shelve":
                ends = now + _shelved_seconds(event, details)
                return state.shelved(Shelf(event.level, ends, details.by, details.note))
            case "unshelve":
                return state.unshelved()
        return state

    def phase(self, now: float) -> Phase:
        state = self.at(now)
        if not state.active:
            waits = state.level > SEVERITY_LEVEL["info"] and not state.acknowledged_by
            return "cleared, unacknowledged" if waits else "cleared"
        if state.shelf:
            return "shelved"
        return "acknowledged" if state.acknowledged_by else "unacknowledged"

    def calls_out(self, now: float) -> bool:
        """Whether a person should be told. Tell them whenever this turns true or `level` rises."""
        return self.level > SEVERITY_LEVEL["info"] and self.phase(now) == "unacknowledged"

    def changed_since(self, seen: Seen | None) -> str:
        """Why an act that was decided on `seen` must not go ahead; empty if it may."""
        if seen is None or not self.active:
            return ""
        if self.level > SEVERITY_LEVEL[seen.severity]:
            (severity,) = (name for name, level in SEVERITY_LEVEL.items() if level == self.level)
            return f"the alarm has risen from {seen.severity} to {severity} since you saw it"
        if seen.since and seen.since != self.since:
            return "the alarm that you saw has ended, and this is a new one"
        return ""


def details_of(event: Event) -> Details:
    """An event whose details are malformed counts as having none, and proves no recovery."""
    try:
        return msgspec.convert(event.evidence, Details)
    except msgspec.ValidationError:
        return Details(ending="unknown")


def _shelved_seconds(event: Event, details: Details) -> float:
    if details.seconds is not None:
        return details.seconds
    try:  # stored events may give only the end, on the gateway's clock
        end, start = (datetime.fromisoformat(time or "") for time in (details.until, event.time))
        return (end - start).total_seconds()
    except (TypeError, ValueError):
        return 0.0
