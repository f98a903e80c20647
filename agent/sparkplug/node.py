"""A Sparkplug B edge node with no I/O: the gateway is the node, and each machine a device."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

import msgspec

from gearwarden.agent.delivery.outputs import News
from gearwarden.agent.protocol.messages import (
    GATEWAY,
    ActiveAlarm,
    MachineReport,
    State,
    Status,
    topic_level,
)
from gearwarden.agent.sparkplug.payload import REBIRTH, DataType, Metric, Value, encode_payload
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.events import Event

NAMESPACE = "spBv1.0"
MAX_HISTORY = 5000  # of events, and as many again of other changes

Packet = tuple[str, bytes]  # topic and payload
_Change = tuple[str, list[Metric]]  # the machine, or GATEWAY for the node itself

# Every other metric is a double.
_TYPES = {
    **dict.fromkeys(("State", "Model", "Event", "Alarm/Message"), DataType.STRING),
    **dict.fromkeys(("Alarm/Level", "Alarm/Count", "bdSeq"), DataType.INT64),
    **dict.fromkeys(("Lost Samples", "Dropped History"), DataType.INT64),
    **dict.fromkeys(("Verdict", "Reason"), DataType.STRING),
    "Last Judged": DataType.DATETIME,
    REBIRTH: DataType.BOOLEAN,
}


class EdgeNode:
    """Each method returns what to publish, in order. Between sessions, changes become history."""

    def __init__(self, group: str, node: str, now: Callable[[], int]) -> None:
        self._group, self._node, self._now = group, node, now
        self._bd_seq: int | None = None  # of the session, once it has had its birth
        self._seq = 0
        self._values: dict[str, dict[str, Metric]] = {GATEWAY: {}}
        self._alive = {GATEWAY}  # a machine whose samples have stopped is a dead device
        self._alarms: dict[str, dict[str, Event]] = {}
        # Apart, so that trends never push an alarm out.
        self._past_events: deque[_Change] = deque(maxlen=MAX_HISTORY)
        self._past_changes: deque[_Change] = deque(maxlen=MAX_HISTORY)
        self.dropped = 0
        self._note(GATEWAY, {"Event": None, **_alarm_values(())}, now())

    def topic(self, kind: str, machine: str = GATEWAY) -> str:
        """`kind` is BIRTH, DATA, DEATH or CMD."""
        if machine == GATEWAY:
            return f"{NAMESPACE}/{self._group}/N{kind}/{self._node}"
        return f"{NAMESPACE}/{self._group}/D{kind}/{self._node}/{topic_level(machine)}"

    def death(self, bd_seq: int) -> Packet:
        now = self._now()
        return self.topic("DEATH"), encode_payload(now, None, [_metric("bdSeq", bd_seq, now)])

    def birth(self, bd_seq: int) -> list[Packet]:
        """Begin a session, or announce it again."""
        self._bd_seq, self._seq = bd_seq, 0
        now = self._now()
        control = {"bdSeq": bd_seq, REBIRTH: False, "Dropped History": self.dropped}
        self._note(GATEWAY, control, now)
        births = [self._birth_of(machine) for machine in self._values if machine in self._alive]
        return births + self._history()

    def end_session(self) -> None:
        self._bd_seq = None

    def take(self, message: News) -> list[Packet]:
        time = self._now()
        if message.time:
            time = round(datetime.fromisoformat(message.time).timestamp() * 1000)
        if isinstance(message, Event):
            return self._take_event(message, time)
        if isinstance(message, State):
            return self._take_state(message, time)
        if isinstance(message, Status):
            self._alarms[GATEWAY] = _unshelved(message.alarms)
            return self._set(GATEWAY, self._all_alarms(), time)
        if isinstance(message, MachineReport):
            # Naming the scores ahead of their first trend spares the host a second birth.
            scores = dict.fromkeys(_folder("Scores", message.limits))
            return self._set(message.machine, _folder("Limits", message.limits) | scores, time)
        measured = _folder("Scores", message.scores) | _folder("Values", message.values)
        known = self._values.get(message.machine, {})
        # What this period did not measure must not look current.
        unmeasured = {name: None for name in known if name.startswith(("Scores/", "Values/"))}
        return self._set(message.machine, unmeasured | measured, time)

    def _take_event(self, event: Event, time: int) -> list[Packet]:
        """All events go through the node, which outlives its devices."""
        active = self._alarms.setdefault(event.machine, {})
        if event.event in ("raise", "update") and not event.evidence.get("shelved"):
            active[event.alarm] = event
        elif event.event in ("clear", "shelve"):
            active.pop(event.alarm, None)
        values = {"Event": msgspec.json.encode(event).decode(), **self._all_alarms()}
        return self._set(GATEWAY, values, time)

    def _take_state(self, state: State, time: int) -> list[Packet]:
        machine = state.machine
        active = self._alarms[machine] = _unshelved(state.alarms)
        values: dict[str, Value] = {
            "State": state.state,
            **_verdict_values(state),
            "Rpm": state.rpm,
            "Model": state.model,
            "Lost Samples": state.lost_samples,
            "Seconds To Danger": state.prognosis.expected if state.prognosis else None,
            **_alarm_values(active.values()),
        }
        packets = self._set(GATEWAY, self._all_alarms(), time)
        if state.connected and machine not in self._alive and self._bd_seq is not None:
            self._note(machine, values, time)
            self._alive.add(machine)
            return [*packets, self._birth_of(machine), *self._history()]
        packets += self._set(machine, values, time)
        if state.connected:
            self._alive.add(machine)
        elif machine in self._alive:
            self._alive.remove(machine)
            if self._bd_seq is not None:
                packets.append(self._packet("DEATH", machine, []))
        return packets

    def _all_alarms(self) -> dict[str, Value]:
        return _alarm_values(event for active in self._alarms.values() for event in active.values())

    def _note(self, machine: str, values: Mapping[str, Value], time: int) -> list[Metric]:
        """Keep the values, and return those that are news."""
        known = self._values.setdefault(machine, {})
        changed = [
            _metric(name, value, time)
            for name, value in values.items()
            if name not in known or known[name].value != value
        ]
        known.update((metric.name, metric) for metric in changed)
        return changed

    def _set(self, machine: str, values: Mapping[str, Value], time: int) -> list[Packet]:
        announced = values.keys() <= self._values.get(machine, {}).keys()
        changed = self._note(machine, values, time)
        if not changed or machine not in self._alive:
            return []
        if self._bd_seq is None:
            past = self._past_events if "Event" in values else self._past_changes
            self.dropped += len(past) == past.maxlen
            past.append((machine, changed))
            return []
        if not announced:
            return self.birth(self._bd_seq)
        return [self._packet("DATA", machine, changed)]

    def _birth_of(self, machine: str) -> Packet:
        # Stamped now: a host would take an old time for a value older than its own stale mark.
        now = self._now()
        metrics = [metric._replace(time=now) for metric in self._values[machine].values()]
        return self._packet("BIRTH", machine, metrics)

    def _history(self) -> list[Packet]:
        """Replay in time order. A dead device's past waits for its birth."""
        changes = []
        for past in (self._past_events, self._past_changes):
            waiting = [change for change in past if change[0] not in self._alive]
            changes += [change for change in past if change[0] in self._alive]
            past.clear()
            past.extend(waiting)
        changes.sort(key=lambda change: change[1][0].time)
        return [self._packet("DATA", machine, metrics, True) for machine, metrics in changes]

    def _packet(
        self, kind: str, machine: str, metrics: list[Metric], historical: bool = False
    ) -> Packet:
        seq, self._seq = self._seq, (self._seq + 1) % 256
        typed = kind == "BIRTH"
        payload = encode_payload(self._now(), seq, metrics, typed=typed, historical=historical)
        return self.topic(kind, machine), payload


def _metric(name: str, value: Value, time: int) -> Metric:
    return Metric(name, _TYPES.get(name, DataType.DOUBLE), value, time)


def _folder(folder: str, values: Mapping[str, float]) -> dict[str, Value]:
    return {f"{folder}/{name}": value for name, value in values.items()}


def _verdict_values(state: State) -> dict[str, Value]:
    """A screen may show the health alone, so there is none unless it is a present judgement."""
    verdict = state.verdict or give_verdict(None, ())
    judged = verdict.standing in ("healthy", "suspect", "warning", "danger")
    # An alarm on the machine outranks every doubt in the verdict, but does not remove it.
    blinded = any(one.event.kind != "machine" and one.event.level > 1 for one in state.alarms)
    present = judged and state.connected and not state.doubt and not blinded
    last = verdict.last_judged
    return {
        "Verdict": verdict.standing,
        "Reason": verdict.reason,
        "Health": state.health if present else None,
        "Last Judged": round(1000 * last.time) if last and last.time and not present else None,
    }


def _unshelved(alarms: Iterable[ActiveAlarm]) -> dict[str, Event]:
    return {one.event.alarm: one.event for one in alarms if not one.shelved_until}


def _alarm_values(events: Iterable[Event]) -> dict[str, Value]:
    active = list(events)
    worst = max(active, key=lambda event: event.level, default=None)
    return {
        "Alarm/Level": worst.level if worst else 0,
        "Alarm/Count": len(active),
        "Alarm/Message": worst.message if worst else "",
    }
