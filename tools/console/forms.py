"""What a person sends with an act, and what they are told."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS, Text, Token, new_token
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.events import Severity
from gearwarden.tools.console.alarm_history import Outcome

WAITING, REFUSED, NEEDS_CONFIRMATION = 202, 409, 428


class Form(Struct, frozen=True):
    id: Token = field(default_factory=new_token)  # a form that is sent twice acts once
    note: Text = ""
    # What the page showed when the person decided. The act is refused if that has changed.
    seen: Severity | None = None
    setup: Text | None = None
    push: Text | None = None  # the id of the one that waits
    confirmed: bool = False
    hours: Annotated[float, Meta(gt=0, le=MAX_SHELF_SECONDS / 3600)] = 8.0
    outcome: Outcome | None = None
    channel: Text | None = None


class Answer(NamedTuple):
    words: str
    status: int = 200


def answer_for(record: OrderRecord) -> Answer:
    if record.fate == "done":
        return Answer(record.message or "Done.")
    if record.needs_confirmation:
        return Answer(record.message, NEEDS_CONFIRMATION)
    words = f"{record.fate.capitalize()}: {record.message}"
    return Answer(words, REFUSED if record.settled else WAITING)
