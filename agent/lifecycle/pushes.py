"""Signed pushes of a model, settings or both: fetched, checked and handed to their machine."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import msgspec
from paho.mqtt.client import Client

from gearwarden.agent.context import Context
from gearwarden.agent.lifecycle.changes import Checked
from gearwarden.agent.lifecycle.commands import SETUP_CHANGED, reason
from gearwarden.agent.lifecycle.downloads import Download
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.agent.protocol.commands import (
    Offer,
    PushedSettings,
    Refusal,
    Transfer,
    control_topic,
)
from gearwarden.agent.protocol.signing import Gatekeeper, claimed_id

log = logging.getLogger(__name__)


class Arrival:
    """An offer that has been taken up, until its fate is saved."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self.download: Download | None = None
        # Whoever gets hold of this first, by cancelling or by running it, decides the fate.
        self.claim: Future[None] = Future()

    def news(self, message: str, received: int) -> Transfer:
        offer = self.offer
        order = offer.record(message, round(received / offer.size, 3) if offer.size else None)
        return Transfer(
            offer=offer.id, serial=offer.serial, stage="receiving", received=received, order=order
        )


class Pushes:
    """For the control thread."""

    def __init__(
        self,
        context: Context,
        monitors: Mapping[str, Monitor],
        gatekeeper: Gatekeeper,
        on_forgery: Callable[[str, Refusal], None],
    ) -> None:
        self._context, self._monitors = context, monitors
        self._gatekeeper, self._on_forgery = gatekeeper, on_forgery
        self._topic = partial(control_topic, context.config.device)
        self.offer_topics = {self._topic("offer", name): name for name in monitors}
        self._arrivals: dict[str, Arrival] = {}  # each machine's latest
        self._asked: dict[str, tuple[str, int]] = {}  # a chunk's topic: its machine and number
        self._cleared: dict[str, str] = {}  # each machine's offer whose chunks have been removed
        self._checks = ThreadPoolExecutor(1, "check")  # a check may have to compile
        self._client: Client | None = None

    @property
    def busy(self) -> bool:
        return bool(self._asked)

    def connected(self, client: Client) -> None:
        self._client = client
        self.ask_again()

    def ask_again(self) -> None:
        self._asked.clear()
        self._ask_for_chunks()

    def received(self, topic: str, payload: bytes) -> None:
        if machine := self.offer_topics.get(topic):
            self._consider(machine, payload)
        elif topic in self._asked:
            machine, number = self._asked[topic]
            self._advance(self._arrivals[machine], number, payload)
        self._ask_for_chunks()

    def _consider(self, machine: str, payload: bytes) -> None:
        settled = self._context.registry.entry(machine).transfer
        earlier = self._arrivals.get(machine)
        serial = max(settled.serial if settled else 0, earlier.offer.serial if earlier else 0)
        offer = None
        try:
            offer = self._gatekeeper.verify(payload, Offer)
            # The broker repeats an offer at every connection.
            if settled and offer.id == settled.offer:
                self._monitors[machine].ask(self._monitors[machine].changes.tell_fates)
                self._clear_chunks(offer)
                return
            if earlier and offer.id == earlier.offer.id:
                return
            if offer.machine != machine or offer.identity != self._context.registry.identity:
                raise Refusal("it was signed for another machine, or before the device was reset")
            if offer.serial <= serial:
                raise Refusal("it is older than one that the device has already been sent")
        except Refusal as refusal:
            self._on_forgery("push", refusal)
            order = offer.record("") if offer and offer.size and offer.machine == machine else None
            news = Transfer(offer=claimed_id(payload), serial=serial, stage="refused", order=order)
            self._tell(machine, news.became("refused", str(refusal)))
            return
        self._take_up(offer, earlier)

    def _take_up(self, offer: Offer, earlier: Arrival | None) -> None:
        log.info("%r pushes %r for %r", offer.by, offer.summary, offer.machine)
        arrival = self._arrivals[offer.machine] = Arrival(offer)
        # One that is being put in use at this moment is past withdrawing.
        in_hand = earlier.offer.id if earlier and not earlier.claim.cancel() else None
        self._context.post(partial(self._displace, offer, in_hand))
        if not offer.size:
            return
        try:
            arrival.download = Download(offer, self._monitors[offer.machine].folder / "models")
        except (Refusal, OSError) as error:
            self._refuse(arrival, error)
        else:
            self._advance(arrival)

    def _displace(self, offer: Offer, in_hand: str | None) -> None:
        """On the main thread: the pushes that waited before this offer are withdrawn by it."""
        orders = self._context.reporter.orders[offer.machine]
        entry = self._context.registry.entry(offer.machine)
        trial = entry.life.trial
        taken = (offer.id, in_hand, trial and trial.push and trial.push.offer)
        last = None
        for order in (*orders.waiting(), *offer.replaces):
            if order.kind == "push" and order.id not in taken:
                orders.update(offer.displaced(order))
            last = orders.find(order.id)
        if not offer.size:
            words = f"{offer.by} withdrew it."
            news = Transfer(
                offer=offer.id, serial=offer.serial, stage="refused", message=words, order=last
            )
            self._monitors[offer.machine].store.note(transfer=news)
            self._context.reporter.transfer(offer.machine, news)

    def _advance(self, arrival: Arrival, number: int = -1, chunk: bytes = b"") -> None:
        download, offer = arrival.download, arrival.offer
        assert download
        try:
            download.add(number, chunk)
            words = f"The gateway is {'checking' if download.complete else 'fetching'} "
            self._tell(offer.machine, arrival.news(f"{words}{offer.summary}.", download.received))
            if download.complete:
                arrival.download = None
                self._checks.submit(self._check, arrival, download.take())
        except (Refusal, OSError) as error:
            self._refuse(arrival, error)

    def _check(self, arrival: Arrival, data: bytes) -> None:
        offer, monitor = arrival.offer, self._monitors[arrival.offer.machine]
        split = len(data) - offer.settings_bytes
        try:
            try:
                settings = msgspec.json.decode(data[split:] or b"{}", type=PushedSettings)
            except msgspec.DecodeError as error:
                raise Refusal(f"the device does not understand its settings: {error}") from error
            checked = monitor.changes.check(data[:split] or None, settings, offer.by)
        except Exception as error:
            self._refuse(arrival, error)
        else:
            monitor.ask(partial(self._install, arrival, checked))

    def _install(self, arrival: Arrival, checked: Checked) -> None:
        """On the machine's own thread."""
        offer, monitor = arrival.offer, self._monitors[arrival.offer.machine]
        if not arrival.claim.set_running_or_notify_cancel():
            return
        try:
            if offer.setup not in (None, monitor.store.token):
                raise Refusal(SETUP_CHANGED)
            monitor.changes.install(checked, arrival.news("", offer.size))
        except Exception as error:
            saved = monitor.store.entry.transfer
            if not (saved and saved.offer == offer.id):  # else its trial will show what is wrong
                self._refuse(arrival, error)
        self._clear_chunks(offer)

    def _refuse(self, arrival: Arrival, error: Exception) -> None:
        """A genuine offer, which is now settled: it will not be tried at every connection."""
        offer, arrival.download = arrival.offer, None
        if arrival.claim.cancelled():
            return
        news = arrival.news("", 0).became("refused", reason(error))
        log.warning("the push for %r is refused: %s", offer.machine, news.message)
        self._monitors[offer.machine].store.note(transfer=news)
        self._tell(offer.machine, news)
        self._clear_chunks(offer)

    def _ask_for_chunks(self) -> None:
        """Subscribing to a retained chunk fetches it, so the device sets the speed."""
        wanted = {
            self._topic("chunk", arrival.offer.id, number): (machine, number)
            for machine, arrival in self._arrivals.items()
            if (download := arrival.download)
            for number in sorted(download.wanted())
        }
        if client := self._client:
            for topic in self._asked.keys() - wanted.keys():
                client.unsubscribe(topic)
            for topic in wanted:
                if topic not in self._asked:
                    client.subscribe(topic, 1)
        self._asked = wanted

    def _clear_chunks(self, offer: Offer) -> None:
        if self._client and offer.id != self._cleared.get(offer.machine):
            self._cleared[offer.machine] = offer.id
            for number in range(len(offer.chunks)):
                self._client.publish(self._topic("chunk", offer.id, number), retain=True)

    def _tell(self, machine: str, transfer: Transfer) -> None:
        self._context.post(partial(self._context.reporter.transfer, machine, transfer))
