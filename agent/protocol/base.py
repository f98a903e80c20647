"""What all messages have in common."""

from typing import Literal

from msgspec import Struct


class Message(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1


class Report(Message, frozen=True, kw_only=True):
    """What every message about one machine carries."""

    device: str
    machine: str
    time: str
    clock_synced: bool
    store: str
    sequence: int  # shared with events; rises within one store, with gaps
