"""Which events become calls: shelving holds them back, and an unanswered danger repeats.

It follows each alarm from its raise until its end has been told, in the same database as the queue.
"""

import sqlite3
from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gearwarden.agent.notify.calls import Call, Cause
from gearwarden.agent.notify.destination import Destination
from gearwarden.agent.protocol.alarm_state import AlarmState
from gearwarden.models.events import Event

# Word of a shelving may come just after the raise that it covers.
SETTLE_SECONDS = 5.0

Key = tuple[str, str, str]  # device, machine and alarm
_KEY = "device = ? AND machine = ? AND alarm = ?"


class Followed(Struct):
    event: Event  # the latest
    page: str
    machines: Sequence[str] | None
    time: float  # when it was last told, or first held back
    told: Event | None = None  # the last raise or update that went out
    held: bool = False  # a shelving is on, whose end is news


class Notifier:
    """Every method runs inside the caller's transaction, and `now` is Unix seconds."""

    def __init__(self, destinations: Sequence[Destination], repeat_minutes: float = 0) -> None:
        self.destinations = destinations
        self._repeat_seconds = 60 * repeat_minutes

    def announce(
        self,
        db: sqlite3.Connection,
        event: Event,
        state: AlarmState | None,
        now: float,
        page: str = "",
        machines: Sequence[str] | None = None,
    ) -> None:
        """`state` is the alarm's as it stands; None if a later occurrence has begun."""
        if event.event not in ("raise", "update", "clear") or event.severity == "info":
            return
        followed = self._load(db, _key(event))
        if followed and followed.event.id == event.id:
            return
        held = bool(event.evidence.get("shelved") or (state and state.at(now).shelf))
        if state is None or not (state.active or (followed and event.event == "clear")):
            if not held:
                self._call(db, Call(event, "past", page), machines)
            return
        told = followed.told if followed else None
        followed = Followed(event, page, machines, followed.time if followed else now, told, held)
        if held:
            followed.time = now
        else:
            self._tell(db, followed, _cause(event, told, state), now)
        self._save(db, followed)

    def hold(self, db: sqlite3.Connection, key: Key) -> None:
        """The alarm is shelved. People hear of it again if it outlasts that."""
        if (followed := self._load(db, key)) and not followed.held:
            self._save(db, replace(followed, held=True))

    def review(
        self, db: sqlite3.Connection, state_of: Callable[[Key], AlarmState | None], now: float
    ) -> None:
        """Call every second or so. `state_of` gives None where it cannot tell."""
        for (body,) in db.execute("SELECT body FROM followed WHERE due").fetchall():
            followed = msgspec.json.decode(body, type=Followed)
            wait = SETTLE_SECONDS if followed.held else self._repeat_seconds
            # A clock that was set back must not put it off for as long.
            if not wait or abs(now - followed.time) < wait:
                continue
            state = state_of(_key(followed.event))
            if state is None or state.at(now).shelf:
                continue
            if followed.held:
                self._release(db, followed, state, now)
            elif state.calls_out(now):
                self._tell(db, followed, "reminder", now)
            else:
                continue
            self._save(db, followed)

    def _release(
        self, db: sqlite3.Connection, followed: Followed, state: AlarmState, now: float
    ) -> None:
        followed.held = False
        evidence = {k: v for k, v in followed.event.evidence.items() if k != "shelved"}
        followed.event = replace(followed.event, evidence=evidence)
        if followed.event.event != "clear" and state.active:
            if followed.told is None:  # to a receiver that never had the raise, this is it
                followed.event = replace(followed.event, event="raise")
            self._tell(db, followed, "unshelved", now)
        elif followed.event.event == "clear" and followed.told:
            self._tell(db, followed, "cleared", now)

    def _tell(self, db: sqlite3.Connection, followed: Followed, cause: Cause, now: float) -> None:
        self._call(db, Call(followed.event, cause, followed.page), followed.machines)
        followed.told = followed.event
        if cause != "reworded":
            followed.time = now

    def _call(self, db: sqlite3.Connection, call: Call, machines: Sequence[str] | None) -> None:
        for destination in self.destinations:
            if destination.wants(call, machines):
                destination.enqueue(db, call)

    def _load(self, db: sqlite3.Connection, key: Key) -> Followed | None:
        row = db.execute(f"SELECT body FROM followed WHERE {_KEY}", key).fetchone()
        return msgspec.json.decode(row[0], type=Followed) if row else None

    def _save(self, db: sqlite3.Connection, followed: Followed) -> None:
        event = followed.event
        if event.event == "clear" and not (followed.held and followed.told):
            db.execute(f"DELETE FROM followed WHERE {_KEY}", _key(event))
            return
        due = followed.held or event.severity == "danger"  # whether `review` need look at it
        row = (*_key(event), due, msgspec.json.encode(followed))
        db.execute("REPLACE INTO followed VALUES (?, ?, ?, ?, ?)", row)


def _key(event: Event) -> Key:
    return str(event.device), event.machine, event.alarm


def _cause(event: Event, told: Event | None, state: AlarmState) -> Cause:
    if event.event == "clear":
        return "cleared"
    if state.acknowledged_by or event.level < state.level:
        return "reworded"
    if event.event == "raise" or told is None:
        return "raised"
    fault = event.evidence.get("fault")
    return "named" if fault and not told.evidence.get("fault") else "reworded"
