"""Signed commands: each deed is done at most once, in time, and its fate is logged and told."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from paho.mqtt.client import Client

from gearwarden.agent.context import Context, ask
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.agent.protocol.commands import (
    Accept,
    Acknowledge,
    Capture,
    Command,
    Deed,
    FileEntry,
    Inquire,
    ListFiles,
    Ping,
    ReadFile,
    ReadState,
    Rebaseline,
    Refusal,
    Reply,
    Rollback,
    Shelve,
    Unconfirmed,
    control_topic,
    kind_of,
)
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.signing import Gatekeeper, claimed_id
from gearwarden.agent.protocol.sizes import fitted
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

READ_BYTES = 90_000  # as base64, within the 128 KB that hosted brokers allow a message
SETUP_CHANGED = "the model or the settings have changed since you saw them"


class Commands:
    """`received` is for the control thread. The rest runs on the main thread, which has the log."""

    def __init__(
        self,
        context: Context,
        monitors: Mapping[str, Monitor],
        gatekeeper: Gatekeeper,
        on_forgery: Callable[[str, Refusal], None],
    ) -> None:
        self.client: Client | None = None
        self._context, self._monitors, self._reporter = context, monitors, context.reporter
        self._gatekeeper, self._on_forgery = gatekeeper, on_forgery
        self._open: dict[str, Command] = {}
        self._queued: dict[str, Future[Any]] = {}  # behind a machine's blocks
        self._reporter.on_order = self._fate_changed
        context.post(self._lapse_interrupted)  # after the monitors have told what was saved

    def received(self, payload: bytes) -> None:
        try:
            command = self._gatekeeper.admit(payload)
        except Refusal as refusal:
            self._on_forgery("command", refusal)
            if claimed := claimed_id(payload):
                self._reply(claimed, Reply(ok=False, message=str(refusal)))
            return
        self._context.post(partial(self._take, command))

    def lapse_overdue(self) -> None:
        for order, queued in list(self._queued.items()):
            command = self._open[order]
            if self._is_late(command) and queued.cancel():
                words = "The machine's monitoring was too busy to take it in time."
                self._update(command, _record(command).became("lapsed", words))

    def _lapse_interrupted(self) -> None:
        for orders in self._reporter.orders.values():
            for order in orders.waiting():
                if order.kind != "push":  # which is still at the broker, or on trial
                    orders.update(order.became("lapsed", "The agent stopped before it was done."))

    def _take(self, command: Command) -> None:
        try:
            if command.machine not in self._reporter.orders:
                raise Refusal(f"there is no machine {command.machine!r}")
            if isinstance(command.action, Deed):
                self._begin(command)
            else:
                self._answer(command).add_done_callback(partial(self._answered, command))
        except Refusal as refusal:
            self._reply(command.id, Reply(ok=False, message=str(refusal)))

    def _begin(self, command: Command) -> None:
        self._open[command.id], order = command, _record(command)
        if known := self._reporter.orders[command.machine].find(command.id):
            self._fate_changed(known)
            return
        log.info("%r orders %r on %r", command.by, command.action, command.machine)
        try:
            if self._is_late(command):
                order = order.became("lapsed", "It reached the gateway too late.")
            elif isinstance(command.action, Acknowledge | Shelve):
                order = order.became("done", self._on_alarm(command.machine, command.action, order))
            else:
                monitor = self._monitor(command)
                self._update(command, order)  # stored first, so that no restart can lose track
                self._queued[command.id] = monitor.ask(partial(self._on_machine, monitor, command))
                return
        except Refusal as refusal:
            order = order.became("refused", str(refusal))
        self._update(command, order)

    def _on_alarm(self, machine: str, action: Acknowledge | Shelve, order: OrderRecord) -> str:
        alarms = self._reporter.alarms[machine]
        if isinstance(action, Acknowledge):
            return alarms.acknowledge(action.alarm, action.seen, order)
        return alarms.shelve(action.alarm, action.seconds, action.seen, order)

    def _on_machine(self, monitor: Monitor, command: Command) -> None:
        """On the machine's own thread, so that what follows from it is told before its fate."""
        order, tell = _record(command), monitor.changes.tell_order
        try:
            if self._is_late(command):
                tell(order.became("lapsed", "It could not be begun in time."))
                return
            if command.setup not in (None, monitor.store.token):
                raise Refusal(SETUP_CHANGED)
            match command.action:
                case Rollback():
                    tell(monitor.changes.roll_back(order))
                case Rebaseline() as action:
                    tell(monitor.baselines.start(action, order))
                case Accept() as action:
                    tell(monitor.accepting.start(action, order))
                case Capture():
                    saved = monitor.readings.capture_now()
                    saved.add_done_callback(lambda _: tell(_captured(order, saved)))
        except Exception as error:
            tell(refused(order, error))  # no news if the change was made, and told, before it

    def _answer(self, command: Command) -> Future[Reply]:
        orders, at_once = self._reporter.orders[command.machine], partial(ask, lambda task: task())
        match command.action:
            case Ping():
                boot, uptime = self._reporter.boot, self._reporter.uptime
                pong = Reply(ok=True, boot=boot, uptime_seconds=uptime, mark=orders.mark)
                return at_once(lambda: pong)
            case Inquire() as inquiry:
                return at_once(lambda: Reply(ok=True, order=orders.answer(inquiry)))
            case ReadState():
                return self._read_state(self._monitor(command))
            case ListFiles(collection):
                files = self._monitor(command).archive(collection).files
                return ask(self._context.chores.do, lambda: _listing(files()))
            case ReadFile(collection, name, offset):
                path = self._monitor(command).archive(collection).folder / name
                return ask(self._context.chores.do, partial(_read, path, offset))
        raise Refusal(f"{command.action!r} is not known here")

    def _read_state(self, monitor: Monitor) -> Future[Reply]:
        def after_the_monitor(task: Callable[[], object]) -> None:
            monitor.ask(monitor.readings.tell_state)
            monitor.ask(partial(self._context.post, task))

        def read() -> Reply:
            state = self._reporter.state(monitor.name)
            return Reply(ok=True, state=state and fitted(state))

        return ask(after_the_monitor, read)

    def _answered(self, command: Command, answer: Future[Reply]) -> None:
        error = answer.exception()
        self._reply(
            command.id, Reply(ok=False, message=reason(error)) if error else answer.result()
        )

    def _update(self, command: Command, order: OrderRecord) -> None:
        self._reporter.orders[command.machine].update(order)

    def _fate_changed(self, order: OrderRecord) -> None:
        command = self._open.get(order.id)
        # A sender that sets no deadline takes the first reply for the last.
        if command is None or not (order.settled or command.deadline is not None):
            return
        if order.settled:
            del self._open[order.id]
            self._queued.pop(order.id, None)
        files = (FileEntry(order.file, order.file_size),) if order.file else ()
        ok = order.fate in ("waiting", "done")
        self._reply(order.id, Reply(ok=ok, message=order.message, files=files, order=order))

    def _is_late(self, command: Command) -> bool:
        return command.deadline is not None and self._reporter.uptime > command.deadline

    def _monitor(self, command: Command) -> Monitor:
        if command.machine not in self._monitors:
            raise Refusal("that is for a machine, not for the gateway itself")
        return self._monitors[command.machine]

    def _reply(self, command: str, reply: Reply) -> None:
        if self.client:
            topic = control_topic(self._context.config.device, "reply", command)
            self.client.publish(topic, msgspec.json.encode(reply), qos=1)


def reason(error: BaseException) -> str:
    """In words for whoever gave the order."""
    if isinstance(error, OSError):
        return f"the device's disk: {error.strerror}"
    if isinstance(error, Refusal | InputError):
        return str(error)
    log.error("an order failed", exc_info=error)
    return repr(error)


def refused(order: OrderRecord, error: BaseException) -> OrderRecord:
    order = order.became("refused", reason(error))
    return replace(order, needs_confirmation=isinstance(error, Unconfirmed))


def _record(command: Command) -> OrderRecord:
    assert isinstance(command.action, Deed)
    return OrderRecord(
        id=command.id,
        kind=kind_of(command.action),
        fate="waiting",
        by=command.by,
        note=command.note,
        message="The gateway has it.",
    )


def _captured(order: OrderRecord, saved: Future[Path]) -> OrderRecord:
    if error := saved.exception():
        return refused(order, error)
    path = saved.result()
    order = order.became("done", f"Captured {path.name}.")
    return replace(order, file=path.name, file_size=path.stat().st_size)


def _listing(paths: list[Path]) -> Reply:
    return Reply(ok=True, files=tuple(FileEntry(path.name, path.stat().st_size) for path in paths))


def _read(path: Path, offset: int) -> Reply:
    if not path.is_file():
        raise Refusal(f"there is no file {path.name}; old ones make room for new")
    with path.open("rb") as file:
        file.seek(offset)
        return replace(_listing([path]), data=file.read(READ_BYTES))
