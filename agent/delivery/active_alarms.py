"""One machine's active alarms, and what operators have done about them."""

import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from gearwarden.agent.host import clock
from gearwarden.agent.protocol.commands import Refusal
from gearwarden.agent.protocol.messages import ActiveAlarm
from gearwarden.models.events import Event


class Shelving(msgspec.Struct):
    event: Event  # the alarm as it was; anything more severe ends the shelving
    seconds: float  # still to run. Time spent switched off does not count: no clock tells it
    until: str


class Saved(msgspec.Struct):
    active: dict[str, ActiveAlarm] = {}
    shelved: dict[str, Shelving] = {}


class ActiveAlarms:
    """Methods return the events that follow; the caller gives those their ids and times."""

    def __init__(self, saved: str | None) -> None:
        try:
            self._state = msgspec.json.decode(saved or "{}", type=Saved)
        except msgspec.DecodeError:  # rescued from a damaged database
            self._state = Saved()
        self._counted = time.monotonic()

    @property
    def shelved(self) -> bool:
        return bool(self._state.shelved)

    def saved(self) -> str:
        return msgspec.json.encode(self._state).decode()

    def is_active(self, alarm: str) -> bool:
        return alarm in self._state.active

    def is_shelved(self, alarm: str) -> bool:
        return alarm in self._state.shelved

    def active(self) -> list[ActiveAlarm]:
        shelved = self._state.shelved
        return [
            replace(alarm, shelved_until=shelved[name].until) if name in shelved else alarm
            for name, alarm in self._state.active.items()
        ]

    def apply(self, event: Event) -> None:
        active = self._state.active
        earlier = active.get(event.alarm)
        if event.event == "raise":
            since = earlier.since if earlier else event.time
            active[event.alarm] = ActiveAlarm(event=event, since=since)
        elif event.event == "update" and earlier:
            active[event.alarm] = replace(earlier, event=event)
        elif event.event == "clear":
            active.pop(event.alarm, None)

    def acknowledge(self, alarm: str | None, by: str, note: str) -> list[Event]:
        events = []
        for name in [alarm] if alarm else list(self._state.active):
            active = self._find(name)
            if active.acknowledged_by is None:
                self._state.active[name] = replace(active, acknowledged_by=by)
                words = f"{by} acknowledged the {name} alarm."
                events.append(_act(active.event, "acknowledge", words, by=by, note=note))
        return events

    def shelve(self, alarm: str, seconds: float, by: str, note: str) -> list[Event]:
        if not seconds:
            if alarm not in self._state.shelved:
                raise Refusal(f"the alarm {alarm!r} is not shelved")
            return [self._unshelve(alarm, f"{by} unshelved the {alarm} alarm.", by=by, note=note)]
        event, until = self._find(alarm).event, clock.now(later_by=seconds)
        self._state.shelved[alarm] = Shelving(event, seconds, until)
        words = f"{by} shelved the {alarm} alarm for {seconds / 3600:.3g} h."
        return [_act(event, "shelve", words, by=by, note=note, until=until)]

    def outgrown(self, event: Event) -> Iterator[Event]:
        """The end of any shelving that this event is too severe for."""
        shelving = self._state.shelved.get(event.alarm)
        if shelving and event.event == "raise" and event.level > shelving.event.level:
            yield self._unshelve(event.alarm, f"The shelved {event.alarm} alarm has got worse.")

    def unshelve_machine_alarms(self) -> list[Event]:
        """After a repair, what was set aside must not hide a new fault of the same name."""
        shelved = self._state.shelved
        return [
            self._unshelve(name, f"The shelving of the {name} alarm ends with the new baseline.")
            for name in list(shelved)
            if shelved[name].event.kind == "machine"
        ]

    def count_down(self, now: float) -> Iterator[Event]:
        elapsed, self._counted = now - self._counted, now
        for name, shelving in list(self._state.shelved.items()):
            shelving.seconds -= elapsed
            if shelving.seconds <= 0:
                yield self._unshelve(name, f"The shelving of the {name} alarm has run out.")

    def _unshelve(self, alarm: str, words: str, **evidence: object) -> Event:
        event = self._state.shelved.pop(alarm).event
        if active := self._state.active.get(alarm):
            self._state.active[alarm] = replace(active, acknowledged_by=None)
            event, words = active.event, f"{words} It is still active: {active.event.message}"
        return _act(event, "unshelve", words, active=bool(active), **evidence)

    def _find(self, alarm: str) -> ActiveAlarm:
        if alarm not in self._state.active:
            known = ", ".join(self._state.active) or "none"
            raise Refusal(f"no alarm {alarm!r} is active (active: {known})")
        return self._state.active[alarm]


def _act(event: Event, act: str, words: str, **evidence: object) -> Event:
    return replace(event, id="", event=act, time=None, message=words, evidence=evidence)
