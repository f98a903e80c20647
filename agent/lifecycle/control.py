"""The thread that takes signed commands and models from the broker."""

import logging
import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
from paho.mqtt.client import Client

from gearwarden.agent.context import Context, ask
from gearwarden.agent.lifecycle.downloads import Download
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.agent.protocol.commands import (
    CHUNK_BYTES,
    Acknowledge,
    Capture,
    Command,
    FileEntry,
    ListFiles,
    Offer,
    ReadFile,
    Rebaseline,
    Refusal,
    Reply,
    Rollback,
    Shelve,
    Transfer,
    control_topic,
)
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.agent.protocol.signing import Gatekeeper, claimed_order, load_public_key
from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.errors import InputError
from gearwarden.models.events import Condition

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 16_000_000
MESSAGE_OVERHEAD_BYTES = 10_000
STALL_SECONDS = 30.0
READ_BYTES = 3 * CHUNK_BYTES
CONNECTED = ""  # in place of a topic


class Control:
    def __init__(self, context: Context, monitors: Mapping[str, Monitor]) -> None:
        config = context.config
        self._context, self._monitors = context, monitors
        self._topic = partial(control_topic, config.device)
        keys = [load_public_key(name) for name in config.trusted_keys]
        self._gatekeeper = Gatekeeper(keys, config.device, context.reporter.boot)
        self._offer_topics = {self._topic("offer", name): name for name in monitors}
        self._downloads: dict[str, Download] = {}
        self._asked: dict[str, tuple[str, int]] = {}  # a chunk's topic: its machine and number
        self._cleared: dict[str, str] = {}  # each machine's offer whose chunks have been removed
        self._client: Client | None = None
        self._inbox: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self._bytes_put = self._bytes_taken = 0

    def start(self) -> None:
        threading.Thread(target=self._work, name="control", daemon=True).start()

    def connected(self, client: Client) -> None:
        self._client = client
        self.received(CONNECTED, b"")
        client.subscribe([(self._topic("command"), 1), (self._topic("offer") + "/+", 1)])

    def received(self, topic: str, payload: bytes) -> None:
        if topic == CONNECTED or self._bytes_put - self._bytes_taken < MOST_WAITING_BYTES:
            self._bytes_put += len(payload) + MESSAGE_OVERHEAD_BYTES
            self._inbox.put((topic, payload))

    def _work(self) -> None:
        while True:
            try:
                topic, payload = self._inbox.get(timeout=STALL_SECONDS if self._asked else None)
                self._bytes_taken += len(payload) + MESSAGE_OVERHEAD_BYTES
            except Empty:
                topic, payload = CONNECTED, b""
            try:
                self._handle(topic, payload)
            except Exception:
                log.exception("a message on %r could not be handled", topic)

    def _handle(self, topic: str, payload: bytes) -> None:
        if topic == CONNECTED:
            self._asked.clear()
        elif not payload:
            return  # a retained message was taken away
        elif topic == self._topic("command"):
            self._obey(payload)
        elif machine := self._offer_topics.get(topic):
            self._consider(machine, payload)
        elif topic in self._asked:
            self._advance(*self._asked[topic], payload)
        self._ask_for_chunks()

    def _obey(self, payload: bytes) -> None:
        try:
            command = self._gatekeeper.admit(payload)
        except Refusal as refusal:
            self._note_refusal("command", refusal)
            if claimed := _claimed_id(payload):
                self._reply(claimed, Reply(ok=False, message=str(refusal)))
            return
        try:
            outcome = self._begin(command)
        except (Refusal, OSError) as error:
            self._reply(command.id, _as_reply(error))
            return
        outcome.add_done_callback(partial(self._conclude, command))

    def _conclude(self, command: Command, outcome: Future[Any]) -> None:
        reply = _as_reply(outcome.exception() or outcome.result())
        if reply.ok and isinstance(command.action, Rollback | Rebaseline | Capture):
            name = type(command.action).__name__.lower()
            words = reply.message or f"Captured {reply.files[0].name}."
            self._record(command.machine, name, words, command.by, command.note)
        self._reply(command.id, reply)

    def _record(self, machine: str, order: str, outcome: str, by: str, note: str = "") -> None:
        context = self._context
        context.post(partial(context.reporter.obeyed, machine, order, outcome, by, note))

    def _begin(self, command: Command) -> Future[Any]:
        machine, action, signature = command.machine, command.action, (command.by, command.note)
        reporter, post = self._context.reporter, self._context.post
        if not isinstance(action, ListFiles | ReadFile):
            log.info("%r orders %r on %r", command.by, action, machine)
        if machine == GATEWAY or machine in self._monitors:
            match action:
                case Acknowledge(alarm):
                    return ask(post, partial(reporter.acknowledge, machine, alarm, *signature))
                case Shelve(alarm, seconds):
                    return ask(post, partial(reporter.shelve, machine, alarm, seconds, *signature))
        monitor = self._monitors.get(machine)
        if monitor is None:
            raise Refusal(f"there is no machine {machine!r}")
        match action:
            case Rollback():
                return monitor.ask(monitor.roll_back)
            case Rebaseline(hours):
                return monitor.ask(partial(monitor.rebaseline, hours))
            case Capture():
                return monitor.capture()
            case ListFiles(collection):
                files = monitor.archive(collection).files
                return ask(self._context.chores.do, lambda: _listing(files()))
            case ReadFile(collection, name, offset):
                path = monitor.archive(collection).folder / name
                return ask(lambda task: task(), partial(_read, path, offset))
        raise Refusal(f"{action!r} is not known here")

    def _reply(self, command: str, reply: Reply) -> None:
        if self._client:
            self._client.publish(self._topic("reply", command), msgspec.json.encode(reply), qos=1)

    def _consider(self, machine: str, payload: bytes) -> None:
        settled = self._context.ledger.entry(machine).transfer
        serial = settled.serial if settled else 0
        try:
            offer = self._gatekeeper.verify(payload, Offer)
            if settled and offer.id == settled.offer:
                self._tell(machine, settled)  # the broker repeats it at every connection
                self._clear_chunks(offer)
                return
            if offer.machine != machine or offer.identity != self._context.ledger.identity:
                raise Refusal("it was signed for another machine, or before the device was reset")
            coming = self._downloads.get(machine)
            if offer.serial <= serial or (coming and offer.serial < coming.offer.serial):
                raise Refusal("it is older than a model that the device has already been sent")
        except Refusal as refusal:
            self._note_refusal("model", refusal)
            refused = Transfer(offer=_claimed_id(payload), serial=serial, stage="refused")
            self._tell(machine, msgspec.structs.replace(refused, message=str(refusal)))
            return
        log.info("%r pushes a model for %r", offer.by, machine)
        try:
            self._downloads[machine] = Download(offer, self._monitors[machine].folder / "models")
        except (Refusal, OSError) as error:
            self._refuse(offer, error)
        else:
            self._advance(machine)

    def _advance(self, machine: str, number: int = -1, chunk: bytes = b"") -> None:
        download, monitor = self._downloads[machine], self._monitors[machine]
        offer = download.offer
        try:
            download.add(number, chunk)
            news = partial(
                Transfer, offer=offer.id, serial=offer.serial, received=download.received
            )
            self._tell(machine, news(stage="receiving"))
            if download.complete:
                del self._downloads[machine]
                bundle = download.take()
                install = partial(
                    monitor.install, bundle, monitor.check(bundle), news(stage="trial")
                )
                monitor.ask(install).result()
                words = f"Model {bundle_version(bundle)} was put in use."
                self._record(machine, "push", words, offer.by)
                self._clear_chunks(offer)
        except Exception as error:
            self._refuse(offer, error)

    def _refuse(self, offer: Offer, error: Exception) -> None:
        """A genuine offer, which is now settled: it will not be tried at every connection."""
        words = _as_reply(error).message
        log.warning("the model for %r is refused: %s", offer.machine, words)
        refused = Transfer(offer=offer.id, serial=offer.serial, stage="refused", message=words)
        self._downloads.pop(offer.machine, None)
        self._context.ledger.change(offer.machine, transfer=refused)
        self._tell(offer.machine, refused)
        self._clear_chunks(offer)

    def _ask_for_chunks(self) -> None:
        """Subscribing to a retained chunk fetches it, so the device sets the pace."""
        wanted = {
            self._topic("chunk", download.offer.id, number): (machine, number)
            for machine, download in self._downloads.items()
            for number in sorted(download.wanted())
        }
        if self._client and (done := [topic for topic in self._asked if topic not in wanted]):
            self._client.unsubscribe(done)
        if self._client and (new := [(topic, 1) for topic in wanted if topic not in self._asked]):
            self._client.subscribe(new)
        self._asked = wanted

    def _clear_chunks(self, offer: Offer) -> None:
        if self._client and offer.id != self._cleared.get(offer.machine):
            self._cleared[offer.machine] = offer.id
            for number in range(len(offer.chunks)):
                self._client.publish(self._topic("chunk", offer.id, number), retain=True)

    def _tell(self, machine: str, transfer: Transfer) -> None:
        self._context.post(partial(self._context.reporter.transfer, machine, transfer))

    def _note_refusal(self, what: str, refusal: Refusal) -> None:
        """One alarm an hour at most, so that a flood of forgeries cannot wear out the card."""
        condition = Condition("info", f"A {what} from the broker was refused: {refusal}.")
        self._context.post(partial(self._context.reporter.notice, "agent.order_refused", condition))


def _claimed_id(payload: bytes) -> str:
    claimed = claimed_order(payload).get("id")
    return claimed if isinstance(claimed, str) and re.fullmatch("[0-9a-f]{16}", claimed) else ""


def _listing(paths: list[Path]) -> Reply:
    return Reply(ok=True, files=tuple(FileEntry(path.name, path.stat().st_size) for path in paths))


def _read(path: Path, offset: int) -> Reply:
    if not path.is_file():
        raise Refusal(f"there is no file {path.name}; old ones make room for new")
    with path.open("rb") as file:
        file.seek(offset)
        return msgspec.structs.replace(_listing([path]), data=file.read(READ_BYTES))


def _as_reply(outcome: object) -> Reply:
    match outcome:
        case Reply():
            return outcome
        case Path():
            return _listing([outcome])
        case OSError():
            return Reply(ok=False, message=f"the device's disk: {outcome.strerror}")
        case Refusal() | InputError():
            return Reply(ok=False, message=str(outcome))
        case BaseException():
            log.error("an order failed", exc_info=outcome)
            return Reply(ok=False, message=repr(outcome))
    return Reply(ok=True, message=str(outcome))
