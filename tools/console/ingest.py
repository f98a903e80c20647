"""Messages from the broker, into the history and the fleet's present state."""

import logging
import sqlite3
from contextlib import suppress

import msgspec

from gearwarden.agent.notify.notifier import Notifier
from gearwarden.agent.protocol.base import Report
from gearwarden.agent.protocol.fates import Orders
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.agent.protocol.messages import GATEWAY, MachineReport, State, Status
from gearwarden.models.events import SEVERITY_LEVEL, Event, iso_time
from gearwarden.tools.console import alarm_history, events, journal, measurements, orders, reconcile
from gearwarden.tools.console.alarm_history import OWN_EPOCH, AlarmKey, Position
from gearwarden.tools.console.decoding import MALFORMED, decode, plausible_time
from gearwarden.tools.console.fleet import Fleet, Gateway, Watched
from gearwarden.tools.console.reconcile import Listing
from gearwarden.tools.console.subscription import Delivery

log = logging.getLogger(__name__)

MAX_GATEWAYS = 20_000
MAX_MACHINES = 1000  # of one gateway
MAX_ORDERS = 100  # in one message
REMEMBERED_BOOTS = 8
LOGGED_REJECTIONS = 20


class Ingest:
    """Every call runs inside the caller's transaction."""

    def __init__(self, db: sqlite3.Connection, notifier: Notifier | None = None) -> None:
        self.fleet = Fleet(db)
        self.accepted = 0
        self.rejected = 0
        self._notifier = notifier

    def take(self, db: sqlite3.Connection, delivered: Delivery, now: float) -> None:
        if not delivered.payload:  # someone removed a retained message
            return
        try:
            address, message = decode(delivered.topic, delivered.payload)
            gateway = self._gateway(db, address.device, now)
            if isinstance(message, Status):
                self._status(db, gateway, message, now)
            elif isinstance(message, Orders):
                _learn_orders(db, message, now)
            elif isinstance(message, Event):
                if address.machine != GATEWAY:
                    self._machine(db, gateway, message.machine)
                self._event(db, message, self._event_position(db, message), now)
                self._announce(db, message, now)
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

    def preview(self, db: sqlite3.Connection, delivered: Delivery, now: float) -> None:
        """Store an event ahead of its turn. In its turn `take` will count and announce it."""
        with suppress(*MALFORMED):
            address, event = decode(delivered.topic, delivered.payload)
            if isinstance(event, Event) and event.sequence is not None:
                # A store that is new to us must wait, since epochs follow the order of arrival.
                epoch = self.fleet.epochs.get(address.device, {}).get(event.store or "")
                if epoch is not None:
                    self._event(db, event, (epoch, event.sequence), now)

    def own_event(
        self, db: sqlite3.Connection, key: AlarmKey, active: bool, words: str, now: float
    ) -> None:
        """Raise or clear an alarm that the console judges itself."""
        (number,) = db.execute(
            "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'journal'"
        ).fetchone()
        event = Event(
            id=f"console-{now:.0f}-{number}",
            event="raise" if active else "clear",
            alarm=str(key.alarm),
            kind="system",
            severity="warning",
            level=SEVERITY_LEVEL["warning"],
            machine=key.machine,
            time=iso_time(now),
            message=words,
            device=key.device,
        )
        events.store(db, event, (OWN_EPOCH, number), now)
        self._announce(db, event, now)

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
        is_news = status.online and status != gateway.status
        gateway.status = status
        if not is_news:
            return
        gateway.retired = False
        self._note_speaker(db, gateway, status, now)
        self._reconcile(db, gateway, GATEWAY, Listing(status, None, now))
        if now >= gateway.shared_until:
            for name in gateway.machines.keys() - status.machines:
                for episode in alarm_history.active(db, gateway.device, name):
                    reconcile.end(db, episode, plausible_time(status.time, now), "machine_removed")

    def _note_speaker(
        self, db: sqlite3.Connection, gateway: Gateway, status: Status, now: float
    ) -> None:
        """A start that was followed by another, and then speaks again, is a second gateway."""
        boots, epochs = gateway.boots, self.fleet.epochs[gateway.device]
        if status.uptime_seconds <= boots.get(status.boot, -1):
            return  # a repeat
        has_returned = status.boot in boots and status.boot != next(reversed(boots))
        boots.pop(status.boot, None)
        boots[status.boot] = status.uptime_seconds
        if len(boots) > REMEMBERED_BOOTS:
            del boots[next(iter(boots))]
        if has_returned:
            gateway.shared_until = now + gateway.patience
        if has_returned or self._epoch(db, gateway.device, status.store) != max(epochs.values()):
            epochs.pop(status.store, None)  # what it says from now on comes after all the rest
            self._epoch(db, gateway.device, status.store)

    def _report(self, db: sqlite3.Connection, machine: Watched, report: Report, now: float) -> None:
        position = (self._epoch(db, machine.device, report.store), report.sequence)
        moment, gateway = plausible_time(report.time, now), self.fleet.gateways[machine.device]
        if isinstance(report, Trend):
            measurements.add_trend(db, machine.id, position, moment, report)
        elif isinstance(report, SpectraReport):
            measurements.add_spectra(db, machine.id, position, moment, report)
        elif isinstance(report, MachineReport):
            if self._supersedes(db, report, machine.description, now):
                body = msgspec.json.encode(report)
                db.execute("UPDATE machines SET description = ? WHERE id = ?", (body, machine.id))
                machine.description = report
        elif isinstance(report, State) and self._supersedes(db, report, machine.state, now):
            self._reconcile(db, gateway, machine.name, Listing(report, position, now))
            body = msgspec.json.encode(report)
            db.execute("UPDATE machines SET state = ? WHERE id = ?", (body, machine.id))
            machine.state = report

    def _supersedes(
        self, db: sqlite3.Connection, new: Report, old: Report | None, now: float
    ) -> bool:
        if old is None or now < self.fleet.gateways[new.device].shared_until:
            return True
        mine, theirs = ((self._epoch(db, r.device, r.store), r.sequence) for r in (new, old))
        # A gateway restored from a backup goes back in sequence, though not in time.
        return mine > theirs or (new.clock_synced and old.clock_synced and new.time > old.time)

    def _reconcile(
        self, db: sqlite3.Connection, gateway: Gateway, machine: str, listing: Listing
    ) -> None:
        device, now = gateway.device, listing.now
        listed = [
            msgspec.structs.replace(alarm.event, device=device, machine=machine)
            for alarm in listing.report.alarms
        ]
        for event in listed:
            events.store(db, event, self._event_position(db, event), listing.moment)
        reconcile.adopt(db, device, machine, listing)
        if now >= gateway.shared_until:  # or one gateway's list would end the other's alarms
            reconcile.end_unlisted(db, alarm_history.active(db, device, machine), listing)
        for event in listed:  # the broker may have dropped it, or this console may be new
            self._announce(db, event, now)

    def _event(self, db: sqlite3.Connection, event: Event, position: Position, now: float) -> None:
        if not events.store(db, event, position, now) or event.event not in ("raise", "update"):
            return
        # An old raise from a backlog must not look active until its clear follows.
        device = str(event.device)
        machine = self.fleet.find(device, event.machine)
        if machine and (state := machine.state):
            then = (self._epoch(db, device, state.store), state.sequence)
            if position < then and now >= self.fleet.gateways[device].shared_until:
                raised = alarm_history.active(db, device, event.machine)
                reconcile.end_unlisted(db, raised, Listing(state, then, now))

    def _announce(self, db: sqlite3.Connection, event: Event, now: float) -> None:
        if self._notifier is None or not (number := journal.first_announcement(db, event)):
            return
        episode = alarm_history.episode_of(db, number)
        if episode and not (episode.latest or episode.called_out):
            return
        state = episode.state if episode and episode.latest else None
        gateway = self.fleet.gateways.get(str(event.device))
        machines = None  # an alarm about the console concerns them all
        if gateway:
            machines = [*gateway.machines] if event.machine == GATEWAY else [event.machine]
        self._notifier.announce(db, event, state, now, f"/alarms/{number}", machines)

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
        epochs = self.fleet.epochs[device]
        if store not in epochs:
            (epochs[store],) = db.execute(
                "REPLACE INTO epochs SELECT coalesce(max(id), 0) + 1, ?, ? FROM epochs"
                " RETURNING id",
                (device, store),
            ).fetchone()
        return epochs[store]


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


def _learn_orders(db: sqlite3.Connection, report: Orders, now: float) -> None:
    for record in report.orders[-MAX_ORDERS:]:
        moment = plausible_time(record.time, now)
        orders.learn(db, orders.Order(report.device, report.machine, moment, record))
