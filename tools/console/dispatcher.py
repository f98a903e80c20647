"""Takes orders to gateways in the background, and follows each until its fate is known."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from gearwarden.agent.protocol.commands import ORDER_VERSION, Shelve, new_token
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.errors import InputError
from gearwarden.tools.console import orders
from gearwarden.tools.console.orders import Order, Unsent
from gearwarden.tools.console.service import Console
from gearwarden.tools.remote import pushes
from gearwarden.tools.remote.client import NoAnswer, Remote

log = logging.getLogger(__name__)

AT_ONCE = 16
ASK_AGAIN_SECONDS = 10.0  # at first; later a tenth of the order's age, up to the longest
LONGEST_REST_SECONDS = 600.0

OnNews = Callable[[OrderRecord], None]
Job = Callable[[Remote, OnNews], OrderRecord | None]


class Dispatcher:
    def __init__(self, console: Console, key: Ed25519PrivateKey | None) -> None:
        self._console, self._key = console, key
        self._lock = threading.RLock()
        # Apart, so that limits on their way to many machines hold up no acknowledgement.
        self._push_slots, self._slots = (threading.Semaphore(AT_ONCE) for _ in range(2))
        self._under_way: set[str] = set()
        self._rests: dict[str, float] = {}  # until when each is left alone; monotonic
        if key:
            console.every(1, self.follow_up)

    def barrier(self, device: str) -> str | None:
        """Why this gateway will take no order, however long one waits."""
        gateway = self._console.fleet.gateways.get(device)
        if self._key is None:
            return "the console was started without a signing key (--key)"
        if gateway is None or gateway.status is None:
            return "the gateway has not introduced itself"
        if gateway.status.order_version < ORDER_VERSION:
            return "the gateway runs an older release; upgrade it"
        return None if gateway.status.remote else "the gateway trusts no key"

    def obstacle(self, device: str) -> str | None:
        """Why this gateway cannot be given an order now."""
        if barrier := self.barrier(device):
            return barrier
        gateway, now = self._console.fleet.gateways[device], time.time()
        if self._console.broker_problem:
            return "the console cannot hear the broker"
        if now < gateway.shared_until:
            return "two gateways have this name"
        return "the gateway is silent" if gateway.silence(now) else None

    def remote(self) -> Remote:
        return Remote(self._console.broker, self._key)

    def give(self, order: Order, job: Job, check: Callable[[sqlite3.Connection], None]) -> None:
        """Enter the order and start its job, unless its id is known or `check` raises."""
        with self._lock:
            with self._console.database.write() as db:
                if orders.find(db, order.device, order.record.id):
                    return
                check(db)
                orders.learn(db, order)
            self._start(order.record.id, partial(self._deliver, order, job), order)
        self._console.changed()

    def fate(self, device: str, order_id: str, seconds: float, longest: float) -> OrderRecord:
        """Once it is settled, or `seconds` have passed and the gateway has it; or at `longest`."""
        start = time.monotonic()
        while True:
            with self._lock:
                busy = order_id in self._under_way
            with self._console.database.read() as db:
                order = orders.find(db, device, order_id)
            assert order
            patience = seconds if order.record.time else longest
            if order.record.settled or not busy or time.monotonic() - start > patience:
                return order.record
            time.sleep(0.05)

    def learn(self, device: str, machine: str, record: OrderRecord) -> None:
        with self._console.database.write() as db:
            orders.learn(db, Order(device, machine, time.time(), record))
        self._console.changed()

    def look_for_push(self, device: str, machine: str) -> None:
        """What the command line left or took back for an absent gateway, only the broker knows."""

        def look() -> None:
            with self.remote() as remote:
                for record in pushes.unfetched_pushes(remote, device, machine):
                    self.learn(device, machine, record)

        with self._lock:
            if not self.barrier(device) and self._is_due(name := f"{device}/{machine}"):
                self._start(name, look)

    def follow_up(self) -> None:
        """Send the acts that wait, each machine's in their order, and ask after the unanswered."""
        with self._lock:
            with self._console.database.read() as db:
                unsettled = orders.select(db, f"{orders.OPEN} ORDER BY time")
            now = time.monotonic()
            self._rests = {name: end for name, end in self._rests.items() if end > now}
            held_up = set()
            for order in unsettled:
                place = (order.device, order.machine)
                if order.unsent and place in held_up:
                    continue
                if order.unsent:
                    held_up.add(place)
                if self._is_due(order.record.id) and not self.obstacle(order.device):
                    self._pursue(order)

    def _pursue(self, order: Order) -> None:
        unsent = order.unsent
        if unsent and (order.record.settled or not unsent.tried):
            order = self._prepare(order, unsent)
            job = partial(self._deliver, order, partial(_send_act, order, unsent))
        else:
            job = partial(self._inquire, order)
        self._start(order.record.id, job, order)

    def _prepare(self, order: Order, unsent: Unsent) -> Order:
        """An id that has lapsed is dead for good, so an act that must arrive takes a new one."""
        record = order.record
        with self._console.database.write() as db:
            if record.settled:
                orders.save(db, replace(order, unsent=None))
                record = replace(record.became("waiting", "It is being sent again."), time=None)
                record = replace(record, id=new_token(), mark="")
                renamed = (record.id, order.record.id, order.device)
                db.execute(
                    "UPDATE journal SET order_id = ? WHERE order_id = ? AND device = ?", renamed
                )
            order = replace(order, record=record, unsent=replace(unsent, tried=True))
            orders.save(db, order)
        return order

    def _deliver(self, order: Order, job: Job) -> None:
        learn = partial(self.learn, order.device, order.machine)
        connected = False
        try:
            with self.remote() as remote:
                connected = True
                record = job(remote, learn)
        except InputError as error:  # a job raises only before its order has left
            refused = connected and not isinstance(error, NoAnswer)
            words = str(error) if refused else f"It was not sent: {error}."
            record = order.record.became("refused" if refused else "lapsed", words)
        if record:
            learn(record)

    def _inquire(self, order: Order) -> None:
        device, machine, record = order.device, order.machine, order.record
        with self.remote() as remote:
            at_broker = record.kind == "push" and pushes.waiting_push(remote, device, machine)
            if not (at_broker and at_broker.id == record.id):
                self.learn(device, machine, remote.inquire(device, machine, record))

    def _is_due(self, name: str) -> bool:
        return name not in self._under_way and name not in self._rests

    def _start(self, name: str, work: Callable[[], None], order: Order | None = None) -> None:
        is_push = order is None or order.record.kind == "push"
        age = time.time() - order.time if order else 0
        rest = min(max(ASK_AGAIN_SECONDS, age / 10), LONGEST_REST_SECONDS)

        def run() -> None:
            try:
                with self._push_slots if is_push else self._slots:
                    work()
            except (InputError, sqlite3.Error) as error:  # what is unsettled is taken up again
                log.debug("an order could not be followed: %s", error)
            finally:
                with self._lock:
                    self._under_way.discard(name)
                    self._rests[name] = time.monotonic() + rest

        self._under_way.add(name)
        threading.Thread(target=run, daemon=True).start()


def _send_act(order: Order, unsent: Unsent, remote: Remote, on_news: OnNews) -> OrderRecord:
    deed, record = unsent.deed, order.record
    if isinstance(deed, Shelve) and deed.seconds:
        left = round(deed.seconds - (time.time() - order.time))
        if left <= 0:
            return record.became("withdrawn", "The shelving ran out before the gateway was back.")
        deed = replace(deed, seconds=left)
    target = (order.device, order.machine)
    return remote.order(
        *target, deed, id=record.id, by=record.by, note=record.note, on_news=on_news
    )
