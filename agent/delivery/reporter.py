"""The main thread's view of the gateway: it keeps the broker's picture of the present true."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.delivery.active_alarms import ActiveAlarms
from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.dispatcher import UNNUMBERED, Dispatcher
from gearwarden.agent.delivery.notices import Notices
from gearwarden.agent.delivery.order_log import OrderLog
from gearwarden.agent.delivery.outbox import Outbox
from gearwarden.agent.delivery.outputs import Output
from gearwarden.agent.delivery.publisher import Publisher
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.commands import ORDER_VERSION, Transfer, control_topic
from gearwarden.agent.protocol.fates import OrderRecord, Orders
from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.agent.protocol.messages import (
    GATEWAY,
    MachineReport,
    State,
    Status,
    machine_topic,
    status_topic,
)
from gearwarden.agent.protocol.sizes import encode_retained
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.events import Event, Judged

FLUSH_SECONDS = 2.0
SAVE_SHELVING_SECONDS = 600.0
DUPLICATE_NAME = "agent.duplicate_name"
# Under these alarms about the gateway, a machine's last reading may not be the present one.
IN_DOUBT = {
    DUPLICATE_NAME: "Two gateways report under this name.",
    "agent.stuck": "Monitoring on its gateway is stuck.",
    "agent.reporting": "Its gateway has failed to report something.",
}


class Reporter:
    """For the main thread. `alarms` and `orders` are by machine, with one for the gateway."""

    def __init__(
        self,
        config: AgentConfig,
        machines: Sequence[str],
        identity: str,
        outputs: Sequence[Output] = (),
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config, self._machines, self._identity = config, list(machines), identity
        self._software = version("gearwarden")
        self._now = now
        self._started = self._flushed = self._shelving_saved = now()
        self._database = database = Database(Path(config.state_dir, "agent.db"))
        self.dispatcher = dispatcher = Dispatcher(config.device, database, outputs)
        dispatcher.on_event = self._event_told
        self.boot = dispatcher.boot
        self.on_order: Callable[[OrderRecord], None] = lambda _: None
        names = [*machines, GATEWAY]
        self.alarms = {name: ActiveAlarms(name, dispatcher, now) for name in names}
        self.orders = {name: OrderLog(name, dispatcher, self._order_changed) for name in names}
        self._by_topic = {self._topic(name, "event"): self.alarms[name] for name in names}
        self._states: dict[str, State] = {}
        self._stale: set[str] = set()
        self._stale_orders = {name for name in names if self.orders[name].listed()}
        self._heartbeat_due = 0.0
        self.publisher: Publisher | None = None
        if config.mqtt:
            outbox = Outbox(database, config.storage.outbox_mb * 1e6, self._is_active)
            self.publisher = dispatcher.publisher = Publisher(
                config.mqtt, outbox, database, self._will, partial(self._stale.add, GATEWAY)
            )
        self.notices = Notices(self.alarms[GATEWAY], database, self.publisher, now)
        self._status = self._make_status()
        for topic in self._leftovers():
            self._remove_retained(topic)

    @property
    def uptime(self) -> float:
        """Any thread may read it."""
        return self._now() - self._started

    def update(self, state: State) -> None:
        """`state` holds what the machine's monitor knows; alarms and the verdict are added here."""
        key, earlier = f"judged.{state.machine}", self._states.get(state.machine)
        if state.last_judged is None:
            last = earlier.last_judged if earlier else _decode_judged(self._database.recall(key))
            state = replace(state, last_judged=last)
        if state.health is None and state.last_judged:  # only now is it worth a write
            self._database.remember(key, msgspec.json.encode(state.last_judged).decode())
        self._states[state.machine] = state
        self._stale.add(state.machine)

    def state(self, machine: str) -> State | None:
        state, alarms = self._states.get(machine), self.alarms[machine]
        if state is None:
            return None
        unheard = "" if state.connected else "No samples are arriving."
        doubts = (why for alarm, why in IN_DOUBT.items() if self.alarms[GATEWAY].is_active(alarm))
        unheard = next(doubts, unheard)
        verdict = give_verdict(
            state,
            (alarm.event for alarm in alarms.active),
            learning=bool(state.learning and not state.model),
            unheard=unheard,
        )
        state = replace(state, alarms=alarms.listed(), shelved=alarms.shelved(), verdict=verdict)
        return self.dispatcher.number(state)

    def describe(self, report: MachineReport) -> None:
        self._retain(self.dispatcher.number(report), "description")

    def trend(self, trend: Trend, keep: Callable[[str], None]) -> None:
        trend = self.dispatcher.number(trend)
        keep(self.dispatcher.queue(trend, "trend"))
        self.dispatcher.notify(trend)

    def spectra(self, report: SpectraReport) -> None:
        self.dispatcher.queue(self.dispatcher.number(report), "spectra")

    def transfer(self, machine: str, transfer: Transfer) -> None:
        if transfer.order:
            transfer = replace(transfer, order=self.orders[machine].update(transfer.order))
        self.tick()  # whoever learns that a model is in place then finds its state there too
        topic = control_topic(self._config.device, "transfer", machine)
        self.dispatcher.retain(topic, msgspec.json.encode(transfer))

    def retire(self, machine: str, new_name: str | None) -> None:
        """End all that a machine which has left the agent file still has open."""
        alarms = ActiveAlarms(machine, self.dispatcher, self._now)
        cause = Cause("machine_removed", "the machine was taken out of the agent file")
        if new_name:
            self.alarms[new_name].take_over(alarms)
            cause = Cause("machine_renamed", f"it goes on under the machine's new name, {new_name}")
        alarms.end(lambda _: True, cause, unshelve=True)
        topics = [self._topic(machine, kind) for kind in ("state", "description", "orders")]
        topics.append(control_topic(self._config.device, "transfer", machine))
        self._database.remember("leftovers", "\n".join([*self._leftovers(), *topics]))
        self._database.flush()
        for topic in topics:
            self._remove_retained(topic)

    def tick(self) -> float | None:
        """Do what is due. Returns the seconds until more can be sent, if anything waits."""
        now = self._now()
        for alarms in self.alarms.values():
            alarms.tick()
        self.notices.tick()
        if now - self._shelving_saved >= SAVE_SHELVING_SECONDS:
            self._save_shelving()
        if not self._database.dirty:
            self._flushed = now
        elif now - self._flushed >= FLUSH_SECONDS:
            self._flushed = now
            self._database.flush()
        if now >= self._heartbeat_due:
            self._stale.add(GATEWAY)
        while self._stale:
            machine = self._stale.pop()
            if machine == GATEWAY:
                self._heartbeat_due = now + self._config.report.heartbeat_seconds
                self._send_status(self._make_status())
            elif state := self.state(machine):
                self._retain(state, "state")
        while self._stale_orders:
            machine = self._stale_orders.pop()
            orders = Orders(**UNNUMBERED, machine=machine, orders=self.orders[machine].listed())
            payload = encode_retained(self.dispatcher.number(orders))
            self.dispatcher.retain(self._topic(machine, "orders"), payload)
        return self.publisher.send() if self.publisher else None

    def sign_off(self) -> None:
        self.tick()
        self._heartbeat_due = math.inf
        self._send_status(replace(self._make_status(), online=False, reason="stopped"))

    def close(self) -> None:
        self._save_shelving()
        self._database.close()

    def _event_told(self, event: Event) -> None:
        if event.machine in self.alarms:
            self._stale.add(event.machine)
        if event.alarm in IN_DOUBT:  # it bears on every verdict
            self._stale.update(self._machines)

    def _order_changed(self, machine: str, record: OrderRecord) -> None:
        self._stale_orders.add(machine)
        self.on_order(record)

    def _retain(self, message: State | MachineReport, kind: str) -> None:
        self.dispatcher.retain(self._topic(message.machine, kind), encode_retained(message))
        self.dispatcher.notify(message)

    def _leftovers(self) -> list[str]:
        """Retained topics that the broker has yet to empty."""
        return (self._database.recall("leftovers") or "").splitlines()

    def _remove_retained(self, topic: str) -> None:
        def removed() -> None:
            others = (other for other in self._leftovers() if other != topic)
            self._database.remember("leftovers", "\n".join(others))

        if self.publisher:
            self.publisher.remove_retained(topic, removed)

    def _save_shelving(self) -> None:
        self._shelving_saved = self._now()
        for alarms in self.alarms.values():
            if alarms.shelved():
                alarms.save()

    def _make_status(self) -> Status:
        outbox = self.publisher.outbox if self.publisher else None
        return Status(
            device=self._config.device,
            online=True,
            reason="running",
            time=clock.now(),
            clock_synced=clock.clock_synced(),
            heartbeat_seconds=self._config.report.heartbeat_seconds,
            machines=self._machines,
            software=self._software,
            store=self.dispatcher.store,
            boot=self.boot,
            identity=self._identity,
            remote=bool(self._config.trusted_keys),
            uptime_seconds=round(self.uptime),
            queued=0 if outbox is None else len(outbox),
            dropped={} if outbox is None else dict(+outbox.dropped),
            alarms=self.alarms[GATEWAY].listed(),
            shelved=self.alarms[GATEWAY].shelved(),
            order_version=ORDER_VERSION,
        )

    def _send_status(self, status: Status) -> None:
        if self._status.online:
            self._status = status
            self.dispatcher.retain(status_topic(status.device), encode_retained(status))
            self.dispatcher.notify(status)

    def _will(self) -> bytes:
        """Called on the uplink's thread. It is kept small: a broker may refuse a large one."""
        will = replace(self._status, online=False, reason="lost", time=clock.now())
        return msgspec.json.encode(replace(will, alarms=[], shelved=[]))

    def _topic(self, machine: str, kind: str) -> str:
        return machine_topic(self._config.device, machine, kind)

    def _is_active(self, topic: str, alarm: str) -> bool:
        alarms = self._by_topic.get(topic)
        return bool(alarms and alarms.is_active(alarm))


def _decode_judged(text: str | None) -> Judged | None:
    try:
        return msgspec.json.decode(text or "", type=Judged)
    except msgspec.DecodeError:
        return None
