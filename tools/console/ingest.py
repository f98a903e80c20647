"""Messages from the broker, into the history and the fleet's present state."""

import logging
import sqlite3
from collections.abc import Callable, Sequence

import msgspec
from paho.mqtt.client import MQTTMessage

from gearwarden.agent.protocol.base import Report
from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.agent.protocol.messages import GATEWAY, ActiveAlarm, Description, State, Status
from gearwarden.models.events import SEVERITY_LEVEL, Event, iso_time
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.alarm_history import GONE, SINCE, AlarmKey, Entry, Episode, Position
from gearwarden.tools.console.decoding import MALFORMED, decode, plausible_time, unix_time
from gearwarden.tools.console.fleet import Fleet, Gateway, Watched

log = logging.getLogger(__name__)

MAX_GATEWAYS = 20_000
MAX_MACHINES = 1000  # of one gateway
MAX_TEXT = 4000
LOGGED_REJECTIONS = 20
ORDERS = ("push", "rollback", "rebaseline", "capture")
OWN_EPOCH = 0  # of the alarms that the console raises

Announce = Callable[[sqlite3.Connection, Event], None]


class Ingest:
    """Every call runs inside the caller's transaction."""

    def __init__(self, db: sqlite3.Connection, announce: Announce | None = None) -> None:
        self.fleet = Fleet(db)
        self.accepted = 0
        self.rejected = 0
        self._announce = announce

    def take(self, db: sqlite3.Connection, delivered: MQTTMessage, now: float) -> None:
        if not delivered.payload:  # someone removed a retained message
            return
        try:
            address, message = decode(delivered.topic, delivered.payload)
            gateway = self._gateway(db, address.device, now)
            if isinstance(message, Status):
                self._status(db, gateway, message, now)
            elif isinstance(message, Event):
                if address.machine != GATEWAY:
                    self._machine(db, gateway, message.machine)
                self._announced_event(db, message, self._event_position(db, message), now)
            elif isinstance(message, Report):
                self._report(db, self._machine(db, gateway, message.machine), message, now)
            if delivered.retain and isinstance(message, Status | State):
                gateway.seen = _last_heard(gateway, now)
            elif not delivered.retain and not _is_will(message):
                gateway.seen = now
            if isinstance(message, Status):
                save_gateway(db, gateway)
            self.accepted += 1
        except MALFORMED as error:
            self.rejected += 1
            if self.rejected <= LOGGED_REJECTIONS:
                log.warning("ignored a message on %.200r: %.200r", delivered.topic, str(error))

    def raise_own(self, db: sqlite3.Connection, key: AlarmKey, words: str, now: float) -> None:
        self._own_event(db, key, "raise", words, now)

    def clear_own(self, db: sqlite3.Connection, key: AlarmKey, words: str, now: float) -> None:
        self._own_event(db, key, "clear", words, now)

    def _own_event(
        self, db: sqlite3.Connection, key: AlarmKey, change: str, words: str, now: float
    ) -> None:
        (number,) = db.execute(
            "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'journal'"
        ).fetchone()
        event = Event(
            id=f"console-{now:.0f}-{number}",
            event="raise" if change == "raise" else "clear",
            alarm=str(key.alarm),
            kind="system",
            severity="warning",
            level=SEVERITY_LEVEL["warning"],
            machine=key.machine,
            time=iso_time(now),
            message=words,
            device=key.device,
        )
        self._announced_event(db, event, (OWN_EPOCH, number), now)

    def _gateway(self, db: sqlite3.Connection, device: str, now: float) -> Gateway:
        gateways = self.fleet.gateways
        if device not in gateways:
            if len(gateways) >= MAX_GATEWAYS:
                raise ValueError(f"the console follows at most {MAX_GATEWAYS} gateways")
            gateways[device] = Gateway(device, now)
            save_gateway(db, gateways[device])
        return gateways[device]

    def _machine(self, db: sqlite3.Connection, gateway: Gateway, name: str) -> Watched:
        if name not in gateway.machines:
            if len(gateway.machines) >= MAX_MACHINES:
                raise ValueError(f"a gateway may have at most {MAX_MACHINES} machines")
            (number,) = db.execute(
                "INSERT INTO machines (device, name) VALUES (?, ?) RETURNING id",
                (gateway.device, name),
            ).fetchone()
            gateway.machines[name] = Watched(number, gateway.device, name)
        return gateway.machines[name]

    def _status(self, db: sqlite3.Connection, gateway: Gateway, status: Status, now: float) -> None:
        for name in status.machines:
            self._machine(db, gateway, name)
        sent = plausible_time(status.time, now)
        if status.online and status != gateway.status:
            gateway.retired = False
        gateway.status = status
        if status.online:
            self._reconcile(db, gateway.device, GATEWAY, status.alarms, None, sent)

    def _report(self, db: sqlite3.Connection, machine: Watched, report: Report, now: float) -> None:
        position = (self._epoch(db, machine.device, report.store), report.sequence)
        moment = plausible_time(report.time, now)
        if isinstance(report, Trend):
            measurements.add_trend(db, machine.id, position, moment, report)
        elif isinstance(report, SpectraReport):
            measurements.add_spectra(db, machine.id, position, moment, report)
        elif isinstance(report, Description):
            if self._supersedes(db, report, machine.description):
                body = msgspec.json.encode(report)
                db.execute("UPDATE machines SET description = ? WHERE id = ?", (body, machine.id))
                machine.description = report
        elif isinstance(report, State) and self._supersedes(db, report, machine.state):
            self._reconcile(db, machine.device, machine.name, report.alarms, position, moment)
            body = msgspec.json.encode(report)
            db.execute("UPDATE machines SET state = ? WHERE id = ?", (body, machine.id))
            machine.state = report

    def _supersedes(self, db: sqlite3.Connection, new: Report, old: Report | None) -> bool:
        if old is None:
            return True
        mine, theirs = ((self._epoch(db, r.device, r.store), r.sequence) for r in (new, old))
        # A gateway restored from a backup goes back in sequence, though not in time.
        return mine >= theirs or (new.clock_synced and old.clock_synced and new.time > old.time)

    def _reconcile(
        self,
        db: sqlite3.Connection,
        device: str,
        machine: str,
        listed: Sequence[ActiveAlarm],
        position: Position | None,
        moment: float,
    ) -> None:
        """Make the journal agree with the alarms that a device says are active."""
        for alarm in listed:
            event = msgspec.structs.replace(alarm.event, device=device, machine=machine)
            alarm_history.add(db, _entry(event, self._event_position(db, event), moment))
        _infer_missed(db, alarm_history.active(db, device, machine), listed, position, moment)

    def _announced_event(
        self, db: sqlite3.Connection, event: Event, position: Position, now: float
    ) -> None:
        entry = _entry(event, position, now)
        alarm_history.add(db, entry)
        state = (machine := self.fleet.find(*entry.key[:2])) and machine.state
        if state and event.event in ("raise", "update") and position[0] != OWN_EPOCH:
            # An old raise from a backlog must not look active until its clear follows.
            then = (self._epoch(db, state.device, state.store), state.sequence)
            if position < then:
                raised = [e for e in alarm_history.active(db, *entry.key[:2]) if e.key == entry.key]
                _infer_missed(db, raised, state.alarms, then, plausible_time(state.time, now))
        calls_out = event.event in ("raise", "update", "clear") and event.severity != "info"
        if (
            self._announce
            and calls_out
            and not event.evidence.get("shelved")
            and alarm_history.first_announcement(db, entry.key, event.id)
            and not alarm_history.shelved_for(db, entry.key, event.id)
        ):
            self._announce(db, event)

    def _event_position(self, db: sqlite3.Connection, event: Event) -> Position:
        epoch = self._epoch(db, str(event.device), event.store or "")
        if event.sequence is not None:
            return epoch, event.sequence
        (highest,) = db.execute(
            "SELECT coalesce(max(sequence), 0) FROM journal"
            " WHERE device = ? AND machine = ? AND alarm = ? AND epoch = ?",
            (event.device, event.machine, event.alarm, epoch),
        ).fetchone()
        return epoch, highest + 1

    def _epoch(self, db: sqlite3.Connection, device: str, store: str) -> int:
        key, epochs = (device, store), self.fleet.epochs
        if key not in epochs:
            insert = "INSERT INTO epochs VALUES (NULL, ?, ?) RETURNING id"
            (epochs[key],) = db.execute(insert, key).fetchone()
        return epochs[key]


def save_gateway(db: sqlite3.Connection, gateway: Gateway) -> None:
    row = (gateway.device, gateway.seen, gateway.retired, msgspec.json.encode(gateway.status))
    db.execute("REPLACE INTO gateways VALUES (?, ?, ?, ?)", row)


def _is_will(message: object) -> bool:
    return isinstance(message, Status) and message.reason == "lost"


def _last_heard(gateway: Gateway, now: float) -> float:
    """From retained messages, which the broker may have held for any length of time."""
    status = gateway.status
    if status is None:
        return gateway.seen
    if status.online and not status.clock_synced:
        return now  # its times prove nothing, so the next heartbeat must
    states = (machine.state for machine in gateway.machines.values() if machine.state)
    return max(plausible_time(text, now) for text in (status.time, *(s.time for s in states)))


def _entry(event: Event, position: Position, now: float) -> Entry:
    if max(len(event.message), len(event.alarm)) > MAX_TEXT:
        event = msgspec.structs.replace(
            event, message=event.message[:MAX_TEXT], alarm=event.alarm[:MAX_TEXT]
        )
    if event.event == "order":
        return _order_entry(event, position, now)
    key = AlarmKey(str(event.device), event.machine, event.alarm)
    entry = Entry(key, position, plausible_time(event.time, now), event.event, event=event)
    entry.text = event.message
    if event.event not in ("raise", "update", "clear") and (who := event.evidence.get("by")):
        entry.who = str(who)[:MAX_TEXT]
        entry.text = str(event.evidence.get("note") or "")[:MAX_TEXT]
    if event.event == "shelve":
        entry.until = _shelf_end(event.evidence.get("until"), event.time, entry.time)
    return entry


def _order_entry(event: Event, position: Position, now: float) -> Entry:
    """A gateway's word that it obeyed someone, wherever the order came from."""
    if event.alarm not in ORDERS:
        raise ValueError(f"no order is called {event.alarm!r}")
    key = AlarmKey(str(event.device), event.machine, None)
    who, note = (str(event.evidence.get(name) or "")[:MAX_TEXT] for name in ("by", "note"))
    text = f"{event.message} Note: {note}" if note else event.message
    return Entry(
        key, position, plausible_time(event.time, now), event.alarm, who, text, None, event
    )


def _shelf_end(until: object, said_at: str | None, moment: float) -> float | None:
    """By the length of the shelving, since the device's clock may be wrong."""
    end, start = unix_time(until), unix_time(said_at)
    return None if end is None else moment + min(end - (start or moment), MAX_SHELF_SECONDS)


def _infer_missed(
    db: sqlite3.Connection,
    episodes: Sequence[Episode],
    listed: Sequence[ActiveAlarm],
    position: Position | None,
    moment: float,
) -> None:
    by_name = {alarm.event.alarm: alarm for alarm in listed}
    for episode in episodes:
        if episode.epoch == OWN_EPOCH:
            continue
        last = alarm_history.last_position(db, episode)
        if last > position if position else episode.started >= moment:
            continue
        for entry in _missed(episode, by_name.get(episode.alarm), position or last, moment):
            alarm_history.add(db, entry)


def _missed(
    episode: Episode, listed: ActiveAlarm | None, position: Position, moment: float
) -> list[Entry]:
    """What a device's list says of this episode that no event has told us."""
    if listed is None:
        return [Entry(episode.key, position, moment, GONE)]
    missed = []
    if (since := plausible_time(listed.since, episode.started)) < episode.started - 1:
        missed.append(Entry(episode.key, position, since, SINCE))
    if listed.acknowledged_by and not episode.acknowledged_by:
        who = listed.acknowledged_by[:MAX_TEXT]
        missed.append(
            Entry(episode.key, position, moment, alarm_history.FOUND_ACKNOWLEDGED, text=who)
        )
    until = _shelf_end(listed.shelved_until, None, moment)
    if until and until > moment and not episode.shelved_until:
        missed.append(
            Entry(episode.key, position, moment, alarm_history.FOUND_SHELVED, until=until)
        )
    return missed
