"""What a workstation asks of a gateway, and the answers.

gearwarden-control/<device>/command                 Signed(Command)
gearwarden-control/<device>/reply/<command id>      Reply
gearwarden-control/<device>/offer/<machine>         Signed(Offer), retained
gearwarden-control/<device>/chunk/<offer id>/<n>    bytes of the push, retained
gearwarden-control/<device>/transfer/<machine>      Transfer, retained
"""

import os
from typing import Annotated, Literal, cast

from msgspec import Meta, Struct
from msgspec.structs import replace

from gearwarden.agent.protocol.alarm_state import Seen
from gearwarden.agent.protocol.base import Message
from gearwarden.agent.protocol.fates import Fate, OrderKind, OrderRecord
from gearwarden.agent.protocol.messages import State, topic_level
from gearwarden.models.machine.description import Limit, Machine

CONTROL_ROOT = "gearwarden-control"
ORDER_VERSION = 2
CHUNK_BYTES = 60_000  # hosted brokers retain at most 64 KB, the topic included
MAX_BASELINE_HOURS = 2400
MAX_SHELF_SECONDS = 30 * 86400

Token = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}(?!\n)$")]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}(?!\n)$")]
Text = Annotated[str, Meta(max_length=2000)]
# Replies name files that the workstation then writes, so the name may hold no path.
FileName = Annotated[str, Meta(pattern=r"^[0-9A-Za-z][0-9A-Za-z._-]{0,99}(?!\n)$")]
Collection = Literal["baseline", "captures", "trends"]
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Refusal(Exception):
    """Why a gateway will not do as it is asked. The words go back to whoever asked."""


class Unconfirmed(Refusal):
    """A warning: the order will be obeyed if it is sent again as confirmed."""


class Action(Struct, frozen=True, tag_field="type", forbid_unknown_fields=True):
    pass


class Acknowledge(Action, frozen=True, tag="acknowledge"):
    alarm: Text | None = None  # None for every active alarm
    seen: Seen | None = None


class Shelve(Action, frozen=True, tag="shelve"):
    alarm: Text
    seconds: Annotated[float, Meta(ge=0, le=MAX_SHELF_SECONDS)]  # 0 ends the shelving
    seen: Seen | None = None


class Capture(Action, frozen=True, tag="capture"):
    pass


class Rebaseline(Action, frozen=True, tag="rebaseline"):
    hours: Annotated[float, Meta(gt=0, le=MAX_BASELINE_HOURS)] | None = None
    channels: tuple[Text, ...] = ()  # only these sensors, while the others go on watching
    confirmed: bool = False


class Accept(Action, frozen=True, tag="accept"):
    """The running that raised this alarm is normal: add it to the model."""

    alarm: Text | None = None  # None for whatever the model finds unusual
    seen: Seen | None = None
    confirmed: bool = False


class Rollback(Action, frozen=True, tag="rollback"):
    pass


class ListFiles(Action, frozen=True, tag="list"):
    collection: Collection


class ReadFile(Action, frozen=True, tag="read"):
    collection: Collection
    name: FileName
    offset: Count


class Ping(Action, frozen=True, tag="ping"):
    """Asks for the gateway's uptime, against which a deadline can be set."""


class Inquire(Action, frozen=True, tag="inquire"):
    """Asks for an order's fate. One that has not arrived by then lapses."""

    order: Token
    kind: OrderKind
    by: Text = ""
    mark: Annotated[str, Meta(pattern=r"^([0-9a-f]{16}:[0-9]{1,15})?(?!\n)$")] = ""


class ReadState(Action, frozen=True, tag="state"):
    """Asks for the machine's State at this moment."""


# A deed changes something and has a fate; a query only asks.
Deed = Acknowledge | Shelve | Capture | Rebaseline | Rollback | Accept
Query = ListFiles | ReadFile | ReadState | Ping | Inquire
AnyAction = Deed | Query


def kind_of(deed: Deed) -> OrderKind:
    if isinstance(deed, Shelve) and not deed.seconds:
        return "unshelve"
    return cast(OrderKind, deed.__struct_config__.tag)


class SignedOrder(Message, frozen=True, kw_only=True, tag_field="type", forbid_unknown_fields=True):
    """What is signed. It names its one target, so that it is worthless anywhere else."""

    id: Token
    serial: Count  # rises with each; the device never compares it with its clock
    device: Text
    machine: Text
    by: Text


class Command(SignedOrder, frozen=True, kw_only=True, tag="command"):
    boot: Text  # from the device's Status
    action: AnyAction
    note: Text = ""
    deadline: float | None = None  # the gateway's uptime in seconds, after which it lapses
    setup: Text | None = None  # State.setup as the person saw it; refused if that has changed


class PushedSettings(Struct, frozen=True, forbid_unknown_fields=True):
    machine: Machine | None = None  # in place of the gateway's machine file
    limits: tuple[Limit, ...] | None = None  # in place of its [[limit]] tables only


class Offer(SignedOrder, frozen=True, kw_only=True, tag="offer"):
    """A push, which waits at the broker until the device takes it.

    Its chunks hold a model, PushedSettings as JSON, or the one and then the other. An offer of no
    bytes only withdraws.
    """

    identity: Text  # from the device's Status
    size: Count
    sha256: Sha256
    chunks: list[Sha256]
    chunk_bytes: Annotated[int, Meta(ge=1, le=65_536)] = 65_536
    settings_bytes: Count = 0
    summary: Text = "a model"  # what it holds, in words
    note: Text = ""
    setup: Text | None = None  # as in Command
    replaces: tuple[OrderRecord, ...] = ()  # what waited at the broker before it

    def record(self, message: str, progress: float | None = None) -> OrderRecord:
        order = OrderRecord(id=self.id, kind="push", fate="waiting", by=self.by, note=self.note)
        return order.became("waiting", message, progress)

    def displaced(self, earlier: OrderRecord) -> OrderRecord:
        """The fate of a push that was still waiting when this offer came."""
        if earlier.settled:
            return earlier
        deed = f"sent {self.summary} in its place" if self.size else "withdrew it"
        return earlier.became("withdrawn", f"{self.by} {deed}.")


class Signed(Message, frozen=True, kw_only=True):
    body: bytes  # a SignedOrder as JSON
    signature: bytes  # Ed25519


class FileEntry(Struct, frozen=True):
    name: FileName
    size: Count


class Reply(Message, frozen=True, kw_only=True):
    ok: bool
    message: str = ""
    files: tuple[FileEntry, ...] = ()
    data: bytes = b""
    order: OrderRecord | None = None  # of a deed; while it is "waiting", more replies follow
    boot: str = ""  # these three answer Ping
    uptime_seconds: float = 0.0
    mark: str = ""
    state: State | None = None


class Transfer(Message, frozen=True, kw_only=True):
    """How far the device has come with an offer."""

    offer: str
    serial: Count  # the highest that the device has settled for this machine
    stage: Literal["receiving", "trial", "installed", "refused"]
    received: int = 0  # bytes
    message: str = ""
    order: OrderRecord | None = None  # None if the offer was not genuine

    def became(self, fate: Fate, message: str) -> "Transfer":
        """A push that is put in use goes on waiting until its trial is over."""
        stage = {"waiting": "trial", "done": "installed"}.get(fate, "refused")
        trial = " It is on trial until more samples have arrived." * (fate == "waiting")
        order = self.order and self.order.became(fate, message + trial)
        return replace(self, stage=stage, message=message, order=order)


CONTROL_MESSAGES: dict[str, type[Struct]] = {
    "signed": Signed,
    "command": Command,
    "offer": Offer,
    "reply": Reply,
    "transfer": Transfer,
}


def new_token() -> str:
    return os.urandom(8).hex()


def control_topic(device: str, kind: str, *names: str | int) -> str:
    levels = [topic_level(str(name)) for name in (device, kind, *names)]
    return "/".join([CONTROL_ROOT, *levels])
