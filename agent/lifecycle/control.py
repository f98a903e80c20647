"""The thread that takes what comes from the broker. It never waits for a machine."""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial
from queue import Empty, SimpleQueue

from paho.mqtt.client import Client

from gearwarden.agent.context import Context
from gearwarden.agent.delivery.own_topics import OwnTopics
from gearwarden.agent.lifecycle.commands import Commands
from gearwarden.agent.lifecycle.pushes import Pushes
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.agent.protocol.commands import CONTROL_ROOT, Refusal, control_topic
from gearwarden.agent.protocol.signing import Gatekeeper, load_public_key
from gearwarden.models.events import Condition

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 16_000_000
MESSAGE_OVERHEAD_BYTES = 10_000
STALL_SECONDS = 30.0


class Control:
    def __init__(
        self, context: Context, monitors: Mapping[str, Monitor], own_topics: OwnTopics
    ) -> None:
        config = context.config
        self._context, self._own_topics = context, own_topics
        keys = [load_public_key(name) for name in config.trusted_keys]
        gatekeeper = Gatekeeper(keys, config.device, context.reporter.boot)
        self._inbox: SimpleQueue[tuple[Callable[[], object], int]] = SimpleQueue()
        self._commands = Commands(context, monitors, gatekeeper, self._note_refusal)
        self._pushes = Pushes(context, monitors, gatekeeper, self._note_refusal)
        self._command_topic = control_topic(config.device, "command")
        # Each counter has one writer, so neither needs a lock.
        self._bytes_put = self._bytes_taken = 0

    def start(self) -> None:
        threading.Thread(target=self._work, name="control", daemon=True).start()

    def tick(self) -> None:
        """For the main thread."""
        self._commands.lapse_overdue()

    def connected(self, client: Client) -> None:
        self._commands.client = client
        self._inbox.put((partial(self._pushes.connected, client), 0))
        # One by one and by name: some brokers limit a request, or give a wildcard nothing retained.
        for topic in [self._command_topic, *self._pushes.offer_topics]:
            client.subscribe(topic, 1)
        self._own_topics.connected(client)

    def received(self, topic: str, payload: bytes) -> None:
        # An empty one says that a retained message was taken away.
        if payload and self._bytes_put - self._bytes_taken < MOST_WAITING_BYTES:
            size = len(payload) + MESSAGE_OVERHEAD_BYTES
            self._bytes_put += size
            self._inbox.put((partial(self._handle, topic, payload), size))

    def _work(self) -> None:
        while True:
            try:
                task, size = self._inbox.get(timeout=STALL_SECONDS if self._pushes.busy else None)
            except Empty:
                task, size = self._pushes.ask_again, 0
            self._bytes_taken += size
            try:
                task()
            except Exception:
                log.exception("a message from the broker could not be handled")

    def _handle(self, topic: str, payload: bytes) -> None:
        if topic == self._command_topic:
            self._commands.received(payload)
        elif topic.partition("/")[0] == CONTROL_ROOT:
            self._pushes.received(topic, payload)
        else:
            self._context.post(partial(self._own_topics.received, topic, payload))

    def _note_refusal(self, what: str, refusal: Refusal) -> None:
        """One alarm an hour at most, so that a flood of forgeries cannot wear out the card."""
        condition = Condition("info", f"A {what} from the broker was refused: {refusal}.")
        notices = self._context.reporter.notices
        self._context.post(partial(notices.give, "agent.order_refused", condition))
