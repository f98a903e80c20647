"""The one owner of a machine's active alarms. Everything else proposes, or reads."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from gearwarden.agent.delivery.dispatcher import Dispatcher
from gearwarden.agent.delivery.saved_alarms import (
    Alarm,
    Cause,
    Judge,
    decode_alarms,
    encode_alarms,
    is_learned,
)
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.alarm_state import AlarmState, Seen, details_of
from gearwarden.agent.protocol.commands import Refusal
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import ActiveAlarm, ShelvedAlarm
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Event, Kind

Choice = Callable[[Alarm], bool]
Outdated = Callable[[Event], bool]


class ActiveAlarms:
    """For the main thread, though any thread may read `active`.

    Every change is an event, which is stored with the state that follows from it.
    """

    def __init__(self, machine: str, dispatcher: Dispatcher, now: Callable[[], float]) -> None:
        self._machine, self._dispatcher, self._now = machine, dispatcher, now
        self._alarms = decode_alarms(dispatcher.database.recall(f"alarms.{machine}"), now())
        self._changed, self._moment = False, now()
        self.active = self._list_active()

    def is_active(self, name: str) -> bool:
        return self._state(name).active

    def past(self) -> list[Alarm]:
        """Those that have ended, each as it last was."""
        return [alarm for alarm in self._alarms.values() if not alarm.state.active]

    def listed(self) -> list[ActiveAlarm]:
        return [
            ActiveAlarm(
                event=alarm.event,
                since=alarm.state.since,
                acknowledged_by=alarm.state.acknowledged_by,
                shelved_until=alarm.shelved_until,
                capture=alarm.capture,
                note=alarm.note,
            )
            for alarm in self.active
        ]

    def shelved(self) -> list[ShelvedAlarm]:
        return [
            ShelvedAlarm(
                alarm=name,
                level=shelf.level,
                seconds=round(max(0.0, shelf.ends - self._now()), 1),
                by=shelf.by,
                note=shelf.note,
            )
            for name, alarm in self._alarms.items()
            if (shelf := alarm.state.shelf)
        ]

    def take(self, events: Iterable[Event], with_model: bool) -> None:
        """What a pipeline has judged. Whatever is no news, or is not for it to say, is dropped."""
        self._end_due_shelvings()
        for event in events:
            alarm = self._alarms.get(event.alarm)
            if not (alarm and alarm.state.active):
                if event.event != "clear":
                    self._raise(event, "pipeline", with_model)
            elif event.event != "clear" and event.level > alarm.state.level:
                self._raise(event, "pipeline", with_model)
            elif alarm.learned and not with_model:
                continue
            elif event.event == "clear":
                self._end(alarm, alarm.outdated_by or alarm.unsettled_by, event)
            elif event.event == "raise" and event.level < alarm.state.level and alarm.outdated_by:
                self._lower(alarm, alarm.outdated_by, event, with_model)
            elif event.event == "update" and event.level == alarm.state.level:
                self._note_finding(event, "pipeline", with_model)
        self._commit()

    def report(
        self, name: str, condition: Condition | None, kind: Kind = "system", reword: bool = False
    ) -> None:
        """Raise or clear an alarm that no pipeline judges. Repeating it changes nothing."""
        self._end_due_shelvings()
        state = self._state(name)
        if condition is None:
            if state.active:
                self._end(self._alarms[name], None)
        elif not state.active or SEVERITY_LEVEL[condition.severity] > state.level:
            self._raise(system_event(self._machine, "raise", name, condition, kind), "agent")
        elif reword and condition.message != (last := self._alarms[name].event).message:
            self._note_finding(_about(last, "update", condition.message, condition.evidence))
        self._commit()

    def end(self, chosen: Choice, cause: Cause, *, unshelve: bool = False) -> None:
        """With `unshelve`, what was set aside will not hide a new alarm of the same name."""
        self._end_due_shelvings()
        for alarm in list(filter(chosen, self._alarms.values())):
            if alarm.state.active:
                self._end(alarm, cause)
            if unshelve and alarm.state.shelf:
                words = f"The shelving of the {alarm.name} alarm ends: {cause.words}."
                self._unshelve(alarm.name, words)
        self._commit()

    def unsettle(self, cause: Cause | None, is_outdated: Outdated | None = None) -> None:
        """Another model or other settings judge from now on. None: they bear the alarms out.

        `is_outdated` tells whether an event rests on something that they have replaced.
        """
        for alarm in self.active:
            if alarm.judge != "pipeline":
                continue
            after = replace(alarm, unsettled_by=cause)
            if is_outdated:
                raised = alarm.raised or alarm.event
                # A limit may come back, but a model that was replaced stays so.
                outdated = is_outdated(raised) or (alarm.outdated_by and is_learned(raised))
                after = replace(
                    after,
                    outdated_by=(alarm.outdated_by or cause) if outdated else None,
                    lifted=None if alarm.lifted and is_outdated(alarm.lifted) else alarm.lifted,
                )
            self._changed |= after != alarm
            self._alarms[alarm.name] = after
        self._commit()

    def take_over(self, old: "ActiveAlarms") -> None:
        """The machine has a new name. Its alarms go on under that, as people left them."""
        for name, alarm in old._alarms.items():
            event = replace(alarm.event, machine=self._machine)
            if alarm.state.active and not self.is_active(name):
                evidence = _marked(event.evidence, alarm.state)
                event = self._dispatcher.add_event(_about(event, "raise", event.message, evidence))
            self._alarms.setdefault(name, replace(alarm, event=event))
            self._changed = True
        self._commit()

    def acknowledge(self, name: str | None, seen: Seen | None, order: OrderRecord) -> str:
        """Like `shelve`, it leaves the commit to the caller, who has the order's fate to add."""
        self._end_due_shelvings()
        chosen = [self.require(name, seen)] if name else self.active
        said = []
        for alarm in chosen:
            if alarm.state.acknowledged_by is None or order.note:
                self._alarms[alarm.name] = replace(alarm, note=order.note or alarm.note)
                said.append(f"{order.by} acknowledged the {alarm.name} alarm.")
                self._apply(_about(alarm.event, "acknowledge", said[-1], _signed(order)))
        self.save()
        return " ".join(said) or "Nothing was left to acknowledge."

    def shelve(self, name: str, seconds: float, seen: Seen | None, order: OrderRecord) -> str:
        self._end_due_shelvings()
        if not seconds:
            if not self._state(name).shelf:
                raise Refusal(f"the alarm {name!r} is not shelved")
            words = f"{order.by} unshelved the {name} alarm."
            words = self._unshelve(name, words, _signed(order))
        else:
            words = f"{order.by} shelved the {name} alarm for {seconds / 3600:.3g} h."
            until = clock.now(later_by=seconds)
            evidence = _signed(order) | {"until": until, "seconds": seconds}
            alarm = self._to_shelve(name, seen)
            self._alarms[name] = replace(alarm, shelved_until=until)
            self._apply(_about(alarm.event, "shelve", words, evidence))
        self.save()
        return words

    def require(self, name: str, seen: Seen | None) -> Alarm:
        """The active alarm, if it is still what the person saw; else Refusal."""
        if not self.is_active(name):
            known = ", ".join(alarm.name for alarm in self.active) or "none"
            raise Refusal(f"no alarm {name!r} is active (active: {known})")
        if change := self._state(name).changed_since(seen):
            raise Refusal(change)
        return self._alarms[name]

    def tick(self) -> None:
        self._end_due_shelvings()
        self._commit()

    def save(self) -> None:
        self.active = self._list_active()
        text = encode_alarms(self._alarms, self._now())
        self._dispatcher.database.remember(f"alarms.{self._machine}", text)

    def _to_shelve(self, name: str, seen: Seen | None) -> Alarm:
        if self.is_active(name) or seen is None:
            # One that comes and goes may be shelved in any of its occurrences.
            return self.require(name, seen and Seen(seen.severity))
        alarm = self._alarms.get(name)
        if alarm is None:
            raise Refusal(f"the alarm {name!r} has ended")
        level = SEVERITY_LEVEL[seen.severity]
        return replace(alarm, event=replace(alarm.event, severity=seen.severity, level=level))

    def _raise(self, event: Event, judge: Judge, with_model: bool = False) -> None:
        shelf = self._state(event.alarm).shelf
        if shelf and event.level > shelf.level:
            self._unshelve(event.alarm, f"The shelved {event.alarm} alarm has got worse.")
        self._note_finding(replace(event, event="raise"), judge, with_model)

    def _lower(self, alarm: Alarm, cause: Cause, event: Event, with_model: bool) -> None:
        """As an end and a new raise, since within one occurrence severity never falls."""
        words = f"{cause.words}. It goes on as a {event.severity}"
        self._end(alarm, replace(cause, words=words))
        if (shelf := alarm.state.shelf) and shelf.level > event.level:  # it would hide a true one
            self._unshelve(alarm.name, f"The shelving of the {alarm.name} alarm ends with it.")
        self._raise(event, "pipeline", with_model)
        if alarm.learned and alarm.lifted:  # a model's warning may lie under a limit's
            self._alarms[alarm.name] = replace(self._alarms[alarm.name], learned=True)

    def _note_finding(self, event: Event, judge: Judge = "agent", with_model: bool = False) -> None:
        earlier = self._alarms.get(event.alarm)
        if not (earlier and earlier.state.active):
            state, until = self._state(event.alarm), earlier.shelved_until if earlier else None
            earlier = Alarm(state=state, event=event, judge=judge, shelved_until=until)
        self._alarms[event.alarm] = earlier
        event = self._apply(replace(event, evidence=_marked(event.evidence, earlier.state)))
        lifts = earlier.event.severity == "warning" and event.severity == "danger"
        gives_severity = event.event == "raise" or earlier.outdated_by
        self._alarms[event.alarm] = replace(
            self._alarms[event.alarm],
            event=event,
            learned=earlier.learned or (with_model and is_learned(event)),
            unsettled_by=None,
            raised=event if gives_severity else earlier.raised,
            lifted=earlier.event if lifts else earlier.lifted,
            outdated_by=None,
            capture=details_of(event).capture or earlier.capture,
        )

    def _end(self, alarm: Alarm, cause: Cause | None, clear: Event | None = None) -> None:
        title = alarm.name.replace("_", " ")
        words = f"The {title} alarm has cleared: its cause is gone."
        clear = clear or _about(alarm.event, "clear", words, {})
        evidence = {"ending": "measured", **clear.evidence, "raised_by": alarm.event.id}
        if cause:
            clear = replace(clear, message=f"The {title} alarm is withdrawn: {cause.words}.")
            evidence |= {"ending": cause.ending, "by": cause.by, "order": cause.order}
        self._apply(replace(clear, evidence=_marked(evidence, alarm.state)))

    def _end_due_shelvings(self) -> None:
        self._moment = self._now()  # one moment for all that follows, so that none slips past
        for name, alarm in list(self._alarms.items()):
            if alarm.state.shelf and not alarm.state.at(self._moment).shelf:
                self._unshelve(name, f"The shelving of the {name} alarm has run out.")

    def _unshelve(self, name: str, words: str, signed: dict[str, Any] | None = None) -> str:
        alarm = self._alarms[name] = replace(self._alarms[name], shelved_until=None)
        if alarm.state.active:
            words = f"{words} It is still active: {alarm.event.message}"
        evidence = {"active": alarm.state.active, **(signed or {})}
        self._apply(_about(alarm.event, "unshelve", words, evidence))
        return words

    def _apply(self, event: Event) -> Event:
        event = self._dispatcher.add_event(event)
        alarm = self._alarms[event.alarm]
        self._alarms[event.alarm] = replace(alarm, state=alarm.state.after(event, self._moment))
        self._changed = True
        return event

    def _commit(self) -> None:
        if self._changed:
            self._changed = False
            self.save()
            self._dispatcher.commit()

    def _state(self, name: str) -> AlarmState:
        alarm = self._alarms.get(name)
        return alarm.state if alarm else AlarmState()

    def _list_active(self) -> tuple[Alarm, ...]:
        return tuple(alarm for alarm in self._alarms.values() if alarm.state.active)


def system_event(
    machine: str, change: Any, name: str, condition: Condition, kind: Kind = "system"
) -> Event:
    """An event that comes from no pipeline. The dispatcher gives it its id and time."""
    return Event(
        id="",
        event=change,
        alarm=name,
        kind=kind,
        severity=condition.severity,
        level=SEVERITY_LEVEL[condition.severity],
        machine=machine,
        time=None,
        message=condition.message,
        evidence=condition.evidence,
    )


def _about(event: Event, change: str, words: str, evidence: dict[str, Any]) -> Event:
    return replace(event, id="", event=change, time=None, message=words, evidence=evidence)


def _signed(order: OrderRecord) -> dict[str, Any]:
    return {"by": order.by, "note": order.note, "order": order.id}


def _marked(evidence: dict[str, Any], state: AlarmState) -> dict[str, Any]:
    return {**evidence, "shelved": True} if state.shelf else evidence
