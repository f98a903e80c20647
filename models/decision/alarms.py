"""Alarm state: persistence to raise, hysteresis to clear, and one event for each change."""

from collections.abc import Iterable, Set
from typing import Any

from msgspec import Struct, field, structs

from gearwarden.models.decision.policy import Persistence
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Event, Kind, iso_time

_CALL_OUT = SEVERITY_LEVEL["warning"]
# Evidence drains slower than it builds, so a fault that shows over a third of the time counts.
_LEAK = 0.5
_RELAPSE_FACTOR = 4
_MOST_RELAPSES = 5
_OUTDATED = "outdated"


def outdated(event: Event, lifted: Event | None) -> Event:
    """Marks an active alarm for the next book: the limit or model behind its severity is gone.

    `lifted` is the warning that it was before, if that still stands.
    """
    return structs.replace(event, evidence={**event.evidence, _OUTDATED: lifted})


class _Alarm(Struct):
    active: Event | None = None
    # Evidence for info, warning and danger: each severity must persist by itself.
    evidence: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    calm: float = 0.0
    clears: int = 0
    faults_named: set[str | None] = set()
    outdated: bool = False  # until it is raised, reworded or lowered by what is now in force
    lifted: Event | None = None
    milder: float = 0.0  # steps since an outdated severity last showed


class AlarmBook:
    """Set `time` and `seconds`, tell it what was seen, then `take` the events."""

    def __init__(self, machine: str, origin: str, active: Iterable[Event] = ()) -> None:
        self.time: float | None = None
        self.seconds = 0.0
        self.undelivered: Set[str] = frozenset()  # channels whose source reports their absence
        self._machine = machine
        self._origin = origin
        self._count = 0
        self._events: list[Event] = []
        self._alarms = {
            event.alarm: _Alarm(
                event,
                faults_named={event.evidence.get("fault")},
                outdated=_OUTDATED in event.evidence,
                lifted=event.evidence.get(_OUTDATED),
            )
            for event in active
        }

    def observe(
        self,
        name: str,
        kind: Kind,
        persistence: Persistence,
        condition: Condition | None,
        weight: float = 1.0,
        calm: float = 1.0,
    ) -> None:
        """One step's finding. `weight` counts towards raising, and `calm` towards clearing.

        Severity does not fall here, and an alarm that keeps coming back takes longer to clear
        each time, so that it cannot flap.
        """
        alarm = self._alarms.get(name)
        if alarm is None:
            if condition is None:
                return
            alarm = self._alarms[name] = _Alarm()
        level = SEVERITY_LEVEL[condition.severity] if condition else 0
        for i, held in enumerate(alarm.evidence):
            change = weight if i < level else -_LEAK
            alarm.evidence[i] = min(persistence.raise_after, max(0.0, held + change))
        if condition and alarm.evidence[level - 1] >= persistence.raise_after:
            self._assert(name, kind, alarm, condition)
        if alarm.active is None:
            return
        if level >= min(alarm.active.level, _CALL_OUT):
            alarm.calm = 0.0
            return
        alarm.calm = alarm.calm + calm if calm else max(0.0, alarm.calm - 1)
        slower = _RELAPSE_FACTOR ** min(alarm.clears, _MOST_RELAPSES)
        if alarm.calm >= persistence.clear_after * slower:
            self._clear(alarm, alarm.active)

    def lower(
        self, name: str, persistence: Persistence, condition: Condition | None, weight: float
    ) -> None:
        """One step's finding, for an outdated alarm. A danger that no longer shows is a warning.

        `weight` is how surely a danger would have shown in this step.
        """
        alarm = self._alarms[name]
        if not (alarm.outdated and alarm.active and alarm.active.level > _CALL_OUT):
            return
        severity = condition and condition.severity
        alarm.milder = 0.0 if severity == "danger" else alarm.milder + weight
        if alarm.milder < persistence.clear_after:
            return
        if severity != "warning":
            if alarm.lifted is None or alarm.calm >= 1:  # nothing to fall to, or about to clear
                return
            evidence = {k: v for k, v in alarm.lifted.evidence.items() if k != "shelved"}
            condition = Condition("warning", alarm.lifted.message, evidence, evidence.get("fault"))
        assert condition
        alarm.active = self._emit("raise", name, alarm.active.kind, condition)
        alarm.outdated, alarm.faults_named = False, {condition.fault}

    def is_outdated(self, name: str) -> bool:
        return name in self._alarms and self._alarms[name].outdated

    def lifted(self, name: str) -> Event | None:
        return self._alarms[name].lifted if name in self._alarms else None

    def set(self, name: str, kind: Kind, condition: Condition | None) -> None:
        """Raise or clear at once."""
        if condition:
            self._assert(name, kind, self._alarms.setdefault(name, _Alarm()), condition)
        elif active := self.active_event(name):
            self._clear(self._alarms[name], active)

    def active_event(self, name: str) -> Event | None:
        alarm = self._alarms.get(name)
        return alarm.active if alarm else None

    @property
    def has_history(self) -> bool:
        """False as long as nothing was ever wrong, when calm need not be told."""
        return bool(self._alarms)

    def is_pending(self, name: str) -> bool:
        """Whether some evidence for raising it has built up."""
        return name in self._alarms and self._alarms[name].evidence[0] > 0

    def is_news(self, name: str, condition: Condition) -> bool:
        """Whether it would make an event, if it lasted."""
        active = self.active_event(name)
        if active is None or SEVERITY_LEVEL[condition.severity] > active.level:
            return True
        if self.is_outdated(name):
            return True
        return condition.fault is not None and condition.fault not in self.faults_named(name)

    def faults_named(self, name: str) -> Set[str | None]:
        return self._alarms[name].faults_named if name in self._alarms else frozenset()

    def active(self) -> list[Event]:
        return [alarm.active for alarm in self._alarms.values() if alarm.active]

    def take(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _assert(self, name: str, kind: Kind, alarm: _Alarm, condition: Condition) -> None:
        fault = condition.fault
        level = SEVERITY_LEVEL[condition.severity]
        if alarm.active is None or level > alarm.active.level:
            alarm.active = self._emit("raise", name, kind, condition)
        elif alarm.outdated and level < alarm.active.level:
            return
        elif alarm.outdated or (fault and fault not in alarm.faults_named):
            renamed = Condition(alarm.active.severity, condition.message, condition.evidence)
            alarm.active = self._emit("update", name, kind, renamed)
        alarm.faults_named.add(fault)
        alarm.outdated = False

    def _clear(self, alarm: _Alarm, active: Event) -> None:
        name = active.alarm.replace("_", " ").replace("sensor.", "sensor ")
        message = f"The {name} alarm has cleared: its cause is gone."
        evidence = {"raised_by": active.id}
        self._emit(
            "clear", active.alarm, active.kind, Condition(active.severity, message, evidence)
        )
        alarm.active, alarm.calm, alarm.evidence = None, 0.0, [0.0, 0.0, 0.0]
        alarm.clears, alarm.outdated = alarm.clears + 1, False
        alarm.faults_named.clear()

    def _emit(self, change: Any, name: str, kind: Kind, condition: Condition) -> Event:
        self._count += 1
        event = Event(
            id=f"{self._origin}-{self._count}",
            event=change,
            alarm=name,
            kind=kind,
            severity=condition.severity,
            level=SEVERITY_LEVEL[condition.severity],
            machine=self._machine,
            time=None if self.time is None else iso_time(self.time),
            seconds=round(self.seconds, 3),
            message=condition.message,
            evidence=condition.evidence,
        )
        self._events.append(event)
        return event
