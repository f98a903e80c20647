"""Everything that the gateway says is numbered, stored and sent here, on the main thread."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.delivery.active_alarms import ActiveAlarms
from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.outbox import Outbox
from gearwarden.agent.delivery.outputs import News, Output
from gearwarden.agent.delivery.publisher import Publisher
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.commands import Transfer, control_topic, new_token
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.agent.protocol.messages import (
    GATEWAY,
    Description,
    State,
    Status,
    machine_topic,
    status_topic,
)
from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Event, Kind

log = logging.getLogger(__name__)

# Alarms that the agent judges itself; all others belong to a pipeline.
OUTSIDE_PREFIXES = ("source.", "agent.")
# Sequence numbers are reserved in blocks, so that a trend costs the card no write.
SEQUENCE_BLOCK = 1_000_000
FLUSH_SECONDS = 2.0
SAVE_SHELVING_SECONDS = 600.0
NOTICE_SECONDS = 3600.0  # how long an alarm about something that happened once stays up


class Reporter:
    def __init__(
        self,
        config: AgentConfig,
        machines: Sequence[str],
        identity: str,
        outputs: Sequence[Output] = (),
    ) -> None:
        self.boot = new_token()
        self._config, self._machines, self._identity = config, list(machines), identity
        self._outputs = outputs
        self._software = version("gearwarden")
        self._started = self._flushed = self._shelving_saved = time.monotonic()
        self._database = database = Database(Path(config.state_dir, "agent.db"))
        self._open_sequence()
        names = [*machines, GATEWAY]
        self._annunciators = {
            name: ActiveAlarms(database.recall(f"alarms.{name}")) for name in names
        }
        self._by_topic = {self._topic(n, "event"): a for n, a in self._annunciators.items()}
        self._books = {
            name: AlarmBook(name, f"{self.boot}-a{number}", self.active(name, outside=True))
            for number, name in enumerate(names)
        }
        # An earlier run's trouble with the gateway is over unless it shows again.
        self._expiries = {event.alarm: self._started + 60 for event in self.active(GATEWAY, True)}
        self._vitals: dict[str, dict[str, Any]] = {}
        self._stale: set[str] = set()
        self._heartbeat_due = 0.0
        self._outbox = Outbox(database, config.storage.outbox_mb * 1e6, self._is_active)
        self._dropped = self._outbox.dropped.total()
        self._status = self._make_status()
        self.publisher: Publisher | None = None
        if config.mqtt:
            self.publisher = Publisher(
                config.mqtt, self._outbox, database, self._will, lambda: self._stale.add(GATEWAY)
            )

    def active(self, machine: str, outside: bool) -> list[Event]:
        events = (alarm.event for alarm in self._annunciators[machine].active())
        return [event for event in events if event.alarm.startswith(OUTSIDE_PREFIXES) == outside]

    def record(self, events: Iterable[Event]) -> None:
        """Store these, together with the alarm state that they lead to, and only then tell."""
        stamped = []
        for event in events:
            annunciator = self._annunciators[event.machine]
            stamped += [self._stamp(each) for each in (*annunciator.outgrown(event), event)]
        if stamped:
            self._flush()
            self._send()
        for event in stamped:
            with suppress(OSError):  # nobody need be reading
                print(_json(event), flush=True)
            self._notify(event)

    def report(
        self, machine: str, alarm: str, condition: Condition | None, kind: Kind = "system"
    ) -> None:
        """Raise or clear an alarm that no pipeline judges. Repeating it changes nothing."""
        book = self._books[machine]
        book.set(alarm, kind, condition)
        self.record(book.take())

    def notice(self, alarm: str, condition: Condition, seconds: float = NOTICE_SECONDS) -> None:
        """An alarm about the gateway, which clears unless it is repeated within `seconds`."""
        self._expiries[alarm] = time.monotonic() + seconds
        self.report(GATEWAY, alarm, condition)

    def acknowledge(self, machine: str, alarm: str | None, by: str, note: str) -> str:
        events = self._annunciators[machine].acknowledge(alarm, by, note)
        self.record(events)
        return " ".join(event.message for event in events) or "Nothing was left to acknowledge."

    def shelve(self, machine: str, alarm: str, seconds: float, by: str, note: str) -> str:
        self._count_down(time.monotonic())
        events = self._annunciators[machine].shelve(alarm, seconds, by, note)
        self.record(events)
        return events[0].message

    def unshelve_machine_alarms(self, machine: str) -> None:
        self.record(self._annunciators[machine].unshelve_machine_alarms())

    def obeyed(self, machine: str, order: str, outcome: str, by: str, note: str = "") -> None:
        """For the record of who did what. Only the gateway knows that an order was genuine."""
        event = Event(
            id="",
            event="order",
            alarm=order,
            kind="system",
            severity="info",
            level=SEVERITY_LEVEL["info"],
            machine=machine,
            time=None,
            message=outcome,
            evidence={"by": by, "note": note},
        )
        self.record([event])

    def update(self, machine: str, vitals: dict[str, Any]) -> None:
        """`vitals` are the fields of State that only the machine's monitor knows."""
        self._vitals[machine] = vitals
        self._stale.add(machine)

    def describe(self, machine: str, fields: dict[str, Any]) -> None:
        self._retain(Description(**self._heading(machine), **fields), "description")

    def trend(self, machine: str, fields: dict[str, Any], keep: Callable[[str], None]) -> None:
        heading = self._heading(machine)
        trend = Trend(**heading, id=f"{self.boot}-{heading['sequence']}", **fields)
        keep(self._queue(trend, "trend"))
        self._notify(trend)

    def spectra(self, machine: str, fields: dict[str, Any]) -> None:
        heading = self._heading(machine)
        report = SpectraReport(**heading, id=f"{self.boot}-{heading['sequence']}", **fields)
        self._queue(report, "spectra")

    def transfer(self, machine: str, transfer: Transfer) -> None:
        self.tick()  # whoever learns that a model is in place then finds its state there too
        if self.publisher:
            topic = control_topic(self._config.device, "transfer", machine)
            self.publisher.retain(topic, _json(transfer).encode())

    def tick(self) -> float | None:
        """Do what is due. Returns the seconds until more can be sent, if anything waits."""
        now = time.monotonic()
        self._count_down(now)
        self._judge_gateway(now)
        if not self._database.dirty:
            self._flushed = now
        elif now - self._flushed >= FLUSH_SECONDS:
            self._flush()
        if now >= self._heartbeat_due:
            self._stale.add(GATEWAY)
        while self._stale:
            machine = self._stale.pop()
            if machine == GATEWAY:
                self._heartbeat_due = now + self._config.report.heartbeat_seconds
                self._send_status(self._make_status())
            elif vitals := self._vitals.get(machine):
                alarms = self._annunciators[machine].active()
                self._retain(State(**self._heading(machine), **vitals, alarms=alarms), "state")
        return self._send()

    def sign_off(self) -> None:
        self.tick()
        self._heartbeat_due = math.inf
        self._send_status(replace(self._make_status(), online=False, reason="stopped"))

    def close(self) -> None:
        self._save_shelving()
        self._database.close()

    def _open_sequence(self) -> None:
        database = self._database
        store, reserved = database.recall("store"), database.recall("reserved") or ""
        self._sequence = int(reserved) if reserved.isdecimal() else 0
        self.store = store if store and self._sequence and not database.damage else new_token()
        self._reserve()
        database.flush()
        if database.failure:  # the last run may have used these numbers and failed to say so too
            self.store = new_token()
            self._reserve()

    def _reserve(self) -> None:
        self._reserved = self._sequence + SEQUENCE_BLOCK
        self._database.remember("store", self.store)
        self._database.remember("reserved", str(self._reserved))

    def _heading(self, machine: str) -> dict[str, Any]:
        if self._sequence >= self._reserved:
            self._reserve()
            self._flush()
        self._sequence += 1
        return {
            "device": self._config.device,
            "machine": machine,
            "time": clock.now(),
            "clock_synced": clock.clock_synced(),
            "store": self.store,
            "sequence": self._sequence,
        }

    def _stamp(self, event: Event) -> Event:
        annunciator = self._annunciators[event.machine]
        heading = self._heading(event.machine)
        heading["time"] = event.time or heading["time"]
        evidence = event.evidence
        if event.event in ("raise", "update", "clear") and annunciator.is_shelved(event.alarm):
            evidence = {**evidence, "shelved": True}
        identifier = event.id or f"{self.boot}-{self._sequence}"
        event = replace(event, id=identifier, evidence=evidence, **heading)
        annunciator.apply(event)
        self._database.remember(f"alarms.{event.machine}", annunciator.saved())
        self._database.add_event(self._sequence, self._queue(event, "event", event.alarm))
        self._stale.add(event.machine)
        return event

    def _queue(self, message: Event | Trend | SpectraReport, kind: str, alarm: str = "") -> str:
        payload = _json(message)
        if self.publisher:
            topic = self._topic(message.machine, kind)
            self._outbox.add(self._sequence, kind, topic, payload, alarm)
        return payload

    def _retain(self, message: State | Description, kind: str) -> None:
        if self.publisher:
            self.publisher.retain(self._topic(message.machine, kind), _json(message).encode())
        self._notify(message)

    def _notify(self, message: News) -> None:
        for output in self._outputs:
            try:
                output.notify(message)
            except Exception:
                log.exception("%s failed", type(output).__name__)

    def _send(self) -> float | None:
        return self.publisher.send() if self.publisher else None

    def _flush(self) -> None:
        self._flushed = time.monotonic()
        self._database.flush()

    def _count_down(self, now: float) -> None:
        for annunciator in self._annunciators.values():
            self.record(annunciator.count_down(now))
        if now - self._shelving_saved >= SAVE_SHELVING_SECONDS:
            self._shelving_saved = now
            self._save_shelving()

    def _save_shelving(self) -> None:
        for machine, annunciator in self._annunciators.items():
            if annunciator.shelved:
                self._database.remember(f"alarms.{machine}", annunciator.saved())

    def _judge_gateway(self, now: float) -> None:
        database = self._database
        if damage := database.damage:
            database.damage = None
            words = f"The database was damaged ({damage}). What could be read is in a new one."
            self.notice("agent.database_damaged", Condition("warning", words))
        if database.failure:
            words = (
                f"The database cannot be written ({database.failure}). Monitoring goes on, but a "
                "restart would lose the messages that the broker has not yet taken."
            )
            self.notice("agent.database", Condition("warning", words), 10 * FLUSH_SECONDS)
        if self.publisher and self.publisher.refusals:
            topic, reason = next(iter(self.publisher.refusals.items()))
            words = f"The broker refuses {topic}: {reason}. The messages wait in the outbox."
            self.notice("agent.broker_refuses", Condition("warning", words), 10)
        if self._outbox.dropped.total() > self._dropped:
            self._dropped = self._outbox.dropped.total()
            words = "The outbox has dropped messages: spectra go first, then trends, then events."
            self.notice("agent.outbox", Condition("warning", words, dict(self._outbox.dropped)))
        for alarm in [alarm for alarm, expiry in self._expiries.items() if now >= expiry]:
            del self._expiries[alarm]
            self.report(GATEWAY, alarm, None)

    def _make_status(self) -> Status:
        return Status(
            device=self._config.device,
            online=True,
            reason="running",
            time=clock.now(),
            clock_synced=clock.clock_synced(),
            heartbeat_seconds=self._config.report.heartbeat_seconds,
            machines=self._machines,
            software=self._software,
            store=self.store,
            boot=self.boot,
            identity=self._identity,
            remote=bool(self._config.trusted_keys),
            uptime_seconds=round(time.monotonic() - self._started),
            queued=len(self._outbox),
            dropped=dict(+self._outbox.dropped),
            alarms=self._annunciators[GATEWAY].active(),
        )

    def _send_status(self, status: Status) -> None:
        if not self._status.online:
            return
        self._status = status
        if self.publisher:
            self.publisher.retain(status_topic(status.device), _json(status).encode())

    def _will(self) -> bytes:
        """Called on the uplink's thread. It is kept small: a broker may refuse a large one."""
        will = replace(self._status, online=False, reason="lost", time=clock.now(), alarms=[])
        return _json(will).encode()

    def _topic(self, machine: str, kind: str) -> str:
        return machine_topic(self._config.device, machine, kind)

    def _is_active(self, topic: str, alarm: str) -> bool:
        annunciator = self._by_topic.get(topic)
        return bool(annunciator and annunciator.is_active(alarm))


def _json(message: msgspec.Struct) -> str:
    return msgspec.json.encode(message).decode()
