"""What becomes of an order, as gateway, command line and console all follow it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gearwarden.agent.protocol.base import Report

# "waiting" is the only fate that can change. It also stands for "not known yet".
# "lapsed" is certain: the order was not carried out, and never will be.
Fate = Literal["waiting", "done", "refused", "lapsed", "withdrawn"]
OrderKind = Literal[
    "acknowledge", "shelve", "unshelve", "capture", "rebaseline", "rollback", "accept", "push"
]


class OrderRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: OrderKind
    fate: Fate
    by: str = ""
    note: str = ""
    message: str = ""  # what it waits for, what was done, or why not
    progress: float | None = None  # 0 to 1, where a waiting order can tell
    # Refused only as a warning: a person who has read `message` may send it again, confirmed.
    needs_confirmation: bool = False
    time: str | None = None  # of the last change, on the gateway's clock; None if not its word
    file: str | None = None  # that a capture made
    file_size: int = 0
    mark: str = ""  # from the gateway's answer to Ping, kept by the sender for an Inquire

    @property
    def settled(self) -> bool:
        return self.fate != "waiting"

    def became(self, fate: Fate, message: str, progress: float | None = None) -> "OrderRecord":
        return replace(self, fate=fate, message=message, progress=progress)

    def updated(self, news: "OrderRecord") -> "OrderRecord":
        """The better of two accounts of one order, in whichever sequence they arrive.

        A settled fate stands, except that the gateway's own word outranks anyone else's.
        """
        if bool(news.time) != bool(self.time) and news.settled and self.settled:
            return news if news.time else self
        return self if self.settled else news


class Orders(Report, frozen=True, kw_only=True):
    """One machine's waiting orders and its latest settled ones, oldest first."""

    orders: list[OrderRecord] = []
