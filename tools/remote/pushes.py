"""Models and settings to a gateway. They wait at the broker until it takes them."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gearwarden.agent.protocol.commands import (
    CHUNK_BYTES,
    Offer,
    PushedSettings,
    Signed,
    Transfer,
    control_topic,
)
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import GATEWAY, Status
from gearwarden.models.machine.description import Limit, Machine
from gearwarden.tools.remote.client import NoAnswer, Remote, RemoteError, cleaned, receive

CHUNKS_AT_ONCE = 8
MOST_REPLACED = 5
WITHDRAW_SECONDS = 15.0

OnNews = Callable[[OrderRecord], object]


class Parcel(NamedTuple):
    """Any of these, but at least one."""

    model: bytes | None = None
    machine: Machine | None = None
    limits: tuple[Limit, ...] | None = None  # in place of the [[limit]] tables only

    @property
    def settings(self) -> bytes:
        if self.machine is None and self.limits is None:
            return b""
        return msgspec.json.encode(PushedSettings(self.machine, self.limits))

    @property
    def size(self) -> int:
        return len(self.model or b"") + len(self.settings)

    @property
    def summary(self) -> str:
        from gearwarden.models.bundle.file import bundle_version  # `withdraw` needs no kernels

        parts = [f"model {bundle_version(self.model)}"] if self.model else []
        parts += ["a machine file"] * bool(self.machine)
        return " with ".join(parts + ["new limits"] * (self.limits is not None))


def send(
    remote: Remote,
    device: str,
    machine: str,
    parcel: Parcel,
    *,
    id: str | None = None,
    by: str | None = None,
    note: str = "",
    setup: str | None = None,
    timeout: float = 120.0,
    on_news: OnNews | None = None,
) -> OrderRecord:
    """Leave it at the broker, and follow the device until `timeout` passes with no news.

    While its fate is "waiting", the device will carry on by itself. Raises RemoteError only if
    nothing was left.
    """
    if machine == GATEWAY or not parcel.summary:
        raise RemoteError("a push needs a machine, and a model or settings for it")
    status = remote.target(device, machine)
    slot = _Slot(remote, device, machine)
    offer, displaced = slot.offer, None
    if not (offer and offer.id == id):  # else it is there already
        displaced = slot.waiting()
        if offer and displaced and _has_model(offer) and not parcel.model:
            raise RemoteError(f"{offer.summary} still waits for {device}; withdraw it first")
        data = (parcel.model or b"") + parcel.settings
        offer = replace(
            slot.new_offer(status, data, by, parcel.summary),
            settings_bytes=len(parcel.settings),
            note=note,
            setup=setup,
        )
        offer = replace(offer, id=id or offer.id)
        try:
            slot.place(offer, data)
        except NoAnswer as error:
            return offer.record(f"It is not known whether the broker has it: {error}.")
    record = slot.follow(offer, _at_the_broker(offer), timeout if status.online else 0, on_news)
    lost = f" It replaces a waiting push by {displaced.by}." if displaced else ""
    return cleaned(replace(record, message=record.message + lost))


def waiting_push(remote: Remote, device: str, machine: str) -> OrderRecord | None:
    """What waits at the broker or is on its way in, whoever left it."""
    record = _Slot(remote, device, machine).waiting()
    return record and cleaned(record)


def unfetched_pushes(remote: Remote, device: str, machine: str) -> list[OrderRecord]:
    """What only the broker knows of while the device is away: the withdrawn, then the waiting."""
    slot = _Slot(remote, device, machine)
    # Of one that the device had begun, only the device can say whether it was stopped in time.
    withdrawn = [record for record in slot.withdrawn() if not record.time]
    return [cleaned(record) for record in (*withdrawn, slot.waiting()) if record]


def withdraw(remote: Remote, device: str, machine: str, *, by: str | None = None) -> OrderRecord:
    """The fate of the push that waited. Raises RemoteError if there is none."""
    status, slot = remote.status(device), _Slot(remote, device, machine)
    waiting, taken = slot.waiting(), slot.offer
    if not (waiting and taken):
        raise RemoteError(f"nothing waits for {machine!r} on {device}; a rollback undoes a push")
    offer = slot.new_offer(status, b"", by, "a withdrawal")
    slot.place(offer, b"")
    words = f"{offer.by} withdrew {taken.summary}."
    if not status.online and not (slot.transfer and slot.transfer.offer == taken.id):
        # Even so, the gateway's own word counts: it may have fetched it as its link failed.
        return cleaned(waiting.became("withdrawn", f"{words} The gateway had not taken it up."))
    unsure = waiting.became(
        "waiting", f"{words} The gateway has not said whether that was in time."
    )
    return cleaned(slot.follow(offer, unsure, WITHDRAW_SECONDS if status.online else 0, None))


class _Slot:
    """The one place at the broker in which a machine's push waits."""

    def __init__(self, remote: Remote, device: str, machine: str) -> None:
        self._remote, self._device, self._machine = remote, device, machine
        self._offer_topic = control_topic(device, "offer", machine)
        self._transfer_topic = control_topic(device, "transfer", machine)
        try:
            signed = msgspec.json.decode(remote.retained(self._offer_topic) or b"", type=Signed)
            self.offer: Offer | None = msgspec.json.decode(signed.body, type=Offer)
        except (ValueError, RecursionError):
            self.offer = None
        try:
            payload = remote.retained(self._transfer_topic) or b""
            self.transfer: Transfer | None = msgspec.json.decode(payload, type=Transfer)
        except (ValueError, RecursionError):
            self.transfer = None

    def waiting(self) -> OrderRecord | None:
        offer, transfer = self.offer, self.transfer
        if not (offer and offer.size):
            return None
        if not transfer or transfer.offer != offer.id:
            return _at_the_broker(offer)
        return (transfer.order or _at_the_broker(offer)) if transfer.stage == "receiving" else None

    def withdrawn(self) -> tuple[OrderRecord, ...]:
        """Earlier pushes whose end the device has not yet heard of."""
        offer, transfer = self.offer, self.transfer
        return offer.replaces if offer and not (transfer and transfer.offer == offer.id) else ()

    def new_offer(self, status: Status, data: bytes, by: str | None, summary: str) -> Offer:
        heading = self._remote.heading(self._device, self._machine, by)
        # Another workstation's clock may be ahead of this one's.
        earlier = (last.serial + 1 for last in (self.offer, self.transfer) if last)
        heading["serial"] = max([heading["serial"], *earlier])
        offer = Offer(
            **heading,
            summary=summary,
            identity=status.identity,
            size=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            chunks=[hashlib.sha256(chunk).hexdigest() for chunk in _chunks(data)],
            chunk_bytes=CHUNK_BYTES,
        )
        replaced = self.withdrawn()
        if waiting := self.waiting():
            replaced += (offer.displaced(waiting),)
        return replace(offer, replaces=replaced[-MOST_REPLACED:])

    def place(self, offer: Offer, data: bytes) -> None:
        signed = self._remote.sign(offer)
        messages = [(self._chunk_topic(offer, n), chunk) for n, chunk in enumerate(_chunks(data))]
        messages.append((self._offer_topic, signed))
        # A device takes its chunks off the broker; those of an offer that it never saw go now.
        if stale := self.offer:
            messages += [(self._chunk_topic(stale, n), b"") for n in range(len(stale.chunks))]
        for first in range(0, len(messages), CHUNKS_AT_ONCE):
            self._remote.publish(messages[first : first + CHUNKS_AT_ONCE], retain=True)

    def follow(
        self, offer: Offer, record: OrderRecord, timeout: float, on_news: OnNews | None
    ) -> OrderRecord:
        try:
            with self._remote.watch(self._transfer_topic) as heard:
                while not record.settled and (news := receive(heard, Transfer, timeout)):
                    if news.order and news.order.id == record.id:
                        record = news.order
                    elif news.offer == offer.id and news.stage == "refused" and offer.size:
                        record = record.became("refused", news.message)
                    else:
                        continue
                    if on_news:
                        on_news(cleaned(record))
        except NoAnswer:
            pass  # what is known stands
        return record

    def _chunk_topic(self, offer: Offer, number: int) -> str:
        return control_topic(self._device, "chunk", offer.id, number)


def _chunks(data: bytes) -> list[bytes]:
    return [data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]


def _has_model(offer: Offer) -> bool:
    return offer.size > offer.settings_bytes


def _at_the_broker(offer: Offer) -> OrderRecord:
    words = f"{offer.summary} waits at the broker until the device returns."
    return offer.record(words[0].upper() + words[1:], 0.0)
