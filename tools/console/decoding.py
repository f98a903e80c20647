"""From a topic and its bytes to a checked message."""

from datetime import datetime

import msgspec
from msgspec import Struct

from gearwarden.agent.protocol.messages import MAX_PAYLOAD_BYTES, MESSAGES, Address, parse_topic

MAX_NAME = 200
MAX_TEXT = 4000  # of a message or a note; the rest is cut off
MAX_DEPTH = 20
EARLIEST_PLAUSIBLE = 1.6e9  # a computer with no clock starts in 1970
CLOCK_SLACK_SECONDS = 300

# What a malformed message can cause while it is read or stored.
MALFORMED = (ValueError, OverflowError, RecursionError)


def decode(topic: str, payload: bytes | bytearray) -> tuple[Address, Struct]:
    """The names in the result are the topic's, which the broker's access rules vouch for."""
    address = parse_topic(topic)
    if address is None or max(len(address.device), len(address.machine or "")) > MAX_NAME:
        raise ValueError("not a topic of ours")
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"larger than {MAX_PAYLOAD_BYTES} bytes")
    if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH:
        _refuse_deep_nesting(msgspec.json.decode(payload))
    message = msgspec.json.decode(payload, type=MESSAGES[address.kind])
    names = {"machine": address.machine} if address.machine is not None else {}
    return address, msgspec.structs.replace(message, device=address.device, **names)


def unix_time(text: object) -> float | None:
    try:
        moment = datetime.fromisoformat(str(text))
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def plausible_time(text: str | None, now: float) -> float:
    """A device's own time, unless it cannot be right."""
    moment = unix_time(text)
    return moment if moment and EARLIEST_PLAUSIBLE < moment < now + CLOCK_SLACK_SECONDS else now


def _refuse_deep_nesting(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if type(item) in (dict, list)
        ]
    if level:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
