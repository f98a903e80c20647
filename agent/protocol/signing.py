"""Signing orders, and deciding which of them a gateway obeys. No clock takes part."""

import heapq
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from gearwarden.agent.protocol.commands import Command, Refusal, Signed, SignedOrder
from gearwarden.agent.protocol.mqtt import secret_path
from gearwarden.models.errors import InputError

# Keeps a signature made for another purpose with the same key from passing as an order.
CONTEXT = b"gearwarden order\0"
MAX_ORDER_BYTES = 500_000
REMEMBERED_COMMANDS = 4096

OrderT = TypeVar("OrderT", bound=SignedOrder)


def sign(order: SignedOrder, key: Ed25519PrivateKey) -> bytes:
    body = msgspec.json.encode(order)
    return msgspec.json.encode(Signed(body=body, signature=key.sign(CONTEXT + body)))


def claimed_order(payload: bytes) -> dict[str, object]:
    """What a payload says of itself, unverified: good only for addressing a refusal."""
    try:
        return msgspec.json.decode(_unwrap(payload).body, type=dict[str, object])
    except (Refusal, ValueError, RecursionError):
        return {}


def claimed_id(payload: bytes) -> str:
    claimed = claimed_order(payload).get("id")
    return claimed if isinstance(claimed, str) and re.fullmatch("[0-9a-f]{16}", claimed) else ""


def load_public_key(name: str) -> Ed25519PublicKey:
    path: Path = secret_path(name)
    try:
        key = load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path}: not an Ed25519 public key; give the .pub file that keygen wrote")
    return key


class Gatekeeper:
    def __init__(self, keys: Sequence[Ed25519PublicKey], device: str, boot: str) -> None:
        self._keys, self._device, self._boot = keys, device, boot
        self._seen: list[tuple[int, str]] = []  # a heap, lowest serial first
        self._forgotten_up_to = -1

    def verify(self, payload: bytes, shape: type[OrderT]) -> OrderT:
        """The order inside, if a trusted key signed it for this device."""
        if not self._keys:
            raise Refusal("remote changes are off: the agent file has no trusted_keys")
        signed = _unwrap(payload)
        if not any(_signed_by(key, signed) for key in self._keys):
            raise Refusal("it was altered, or signed by a key that the device does not trust")
        try:
            order = msgspec.json.decode(signed.body, type=shape)
        except msgspec.DecodeError as error:
            raise Refusal(f"the device does not understand it: {error}") from error
        if order.device != self._device:
            raise Refusal("it was signed for another device")
        return order

    def admit(self, payload: bytes) -> Command:
        """A verified command, once. Binding it to this start spares the card a write for each."""
        command = self.verify(payload, Command)
        if command.boot != self._boot:
            raise Refusal("it was signed before the agent last started; send it again")
        mark = (command.serial, command.id)
        if command.serial <= self._forgotten_up_to or mark in self._seen:
            raise Refusal("it repeats an earlier command, or the sender's clock is far behind")
        heapq.heappush(self._seen, mark)
        if len(self._seen) > REMEMBERED_COMMANDS:
            self._forgotten_up_to, _ = heapq.heappop(self._seen)
        return command


def _unwrap(payload: bytes) -> Signed:
    if len(payload) > MAX_ORDER_BYTES:
        raise Refusal(f"it is larger than {MAX_ORDER_BYTES:,} bytes")
    try:
        return msgspec.json.decode(payload, type=Signed)
    except (ValueError, RecursionError) as error:
        raise Refusal("it is not signed") from error


def _signed_by(key: Ed25519PublicKey, signed: Signed) -> bool:
    try:
        key.verify(signed.signature, CONTEXT + signed.body)
    except InvalidSignature:
        return False
    return True
