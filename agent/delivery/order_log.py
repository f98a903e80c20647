"""The one owner of the fates of a machine's orders."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from gearwarden.agent.delivery.active_alarms import system_event
from gearwarden.agent.delivery.dispatcher import Dispatcher
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.commands import Inquire
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.events import Condition

KEPT_ORDERS = 100
LISTED_ORDERS = 20
# The others leave an event on their alarm.
WITH_AN_ORDER_EVENT = ("push", "rollback", "rebaseline", "capture", "accept")


class _Saved(msgspec.Struct):
    version: Literal[1] = 1
    orders: dict[str, OrderRecord] = {}  # by id, in the sequence of their arrival
    forgotten: int = 0


class OrderLog:
    """For the main thread. A settled fate never changes, so no order is obeyed twice."""

    def __init__(
        self, machine: str, dispatcher: Dispatcher, on_change: Callable[[str, OrderRecord], None]
    ) -> None:
        self._machine, self._dispatcher, self._on_change = machine, dispatcher, on_change
        try:
            text = dispatcher.database.recall(f"orders.{machine}")
            self._saved = msgspec.json.decode(text or "{}", type=_Saved)
        except msgspec.DecodeError:  # rescued from a damaged database
            self._saved = _Saved(forgotten=1)

    @property
    def mark(self) -> str:
        """The present end of the log, by which `answer` later knows how far back to trust it."""
        return f"{self._dispatcher.store}:{self._saved.forgotten + len(self._saved.orders)}"

    def find(self, order: str) -> OrderRecord | None:
        return self._saved.orders.get(order)

    def waiting(self) -> list[OrderRecord]:
        return [order for order in self._saved.orders.values() if not order.settled]

    def listed(self) -> list[OrderRecord]:
        orders = list(self._saved.orders.values())
        older, latest = orders[:-LISTED_ORDERS], orders[-LISTED_ORDERS:]
        return [order for order in older if not order.settled] + latest

    def update(self, news: OrderRecord) -> OrderRecord:
        """Returns the record that stands."""
        known = self.find(news.id)
        if known and (known.settled or replace(known, time=news.time) == news):
            return known
        record = self._saved.orders[news.id] = replace(news, time=clock.now())
        if record.settled or not known:  # progress alone is not worth a write
            if record.fate == "done" and record.kind in WITH_AN_ORDER_EVENT:
                evidence = {"by": record.by, "note": record.note, "order": record.id}
                done = Condition("info", record.message, evidence)
                self._dispatcher.add_event(system_event(self._machine, "order", record.kind, done))
            self._save()
        self._on_change(self._machine, record)
        return record

    def answer(self, inquiry: Inquire) -> OrderRecord:
        """An order that has not come is entered as lapsed, so that it never can."""
        if known := self.find(inquiry.order):
            return known
        store, _, count = (inquiry.mark or f"{self._dispatcher.store}:0").partition(":")
        unheard = OrderRecord(id=inquiry.order, kind=inquiry.kind, fate="waiting", by=inquiry.by)
        if store != self._dispatcher.store or int(count) < self._saved.forgotten:
            return replace(unheard, message="The gateway no longer knows whether it came.")
        return self.update(unheard.became("lapsed", "It did not reach the gateway in time."))

    def _save(self) -> None:
        orders = self._saved.orders
        for order in [order for order in orders.values() if order.settled][:-KEPT_ORDERS]:
            del orders[order.id]
            self._saved.forgotten += 1
        text = msgspec.json.encode(self._saved).decode()
        self._dispatcher.database.remember(f"orders.{self._machine}", text)
        self._dispatcher.commit()
