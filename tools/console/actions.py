"""What a person can order a machine's gateway to do."""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gearwarden.agent.protocol.commands import Accept, Capture, Deed, Rebaseline, Rollback, kind_of
from gearwarden.agent.protocol.fates import OrderKind, OrderRecord
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.models.bundle.file import decode_bundle
from gearwarden.models.errors import InputError
from gearwarden.tools.console import journal, measurements, orders
from gearwarden.tools.console.alarm_acts import seen_as
from gearwarden.tools.console.alarm_history import OWN_EPOCH, AlarmKey, Entry, Episode
from gearwarden.tools.console.dispatcher import Dispatcher, Job, OnNews
from gearwarden.tools.console.fleet import BASELINE_ALARM, Watched
from gearwarden.tools.console.forms import Answer, Form, answer_for
from gearwarden.tools.console.ingest import save_gateway
from gearwarden.tools.console.service import Console
from gearwarden.tools.remote import pushes
from gearwarden.tools.remote.client import Remote
from gearwarden.tools.remote.transfers import pull_file

# A person waits this long for an order that the gateway has begun. The page shows the rest.
ANSWER_SECONDS = 8.0
LONGEST_ANSWER_SECONDS = 100.0
MAX_CAPTURE_BYTES = 200_000_000


class Actions:
    """Each method blocks, and returns words for the person or raises InputError."""

    def __init__(self, console: Console, dispatcher: Dispatcher) -> None:
        self._console, self.dispatcher = console, dispatcher

    def capture(self, machine: Watched, who: str, form: Form) -> Answer:
        def fetch(remote: Remote, record: OrderRecord) -> None:
            with suppress(InputError):  # it is fetched again when someone opens it
                if record.file:
                    self._pull(remote, machine, record.file, who)

        return self._command(machine, Capture(), who, form, fetch)

    def rollback(self, machine: Watched, who: str, form: Form) -> Answer:
        return self._command(machine, Rollback(), who, form)

    def rebaseline(self, machine: Watched, who: str, form: Form) -> Answer:
        channels = (form.channel,) if form.channel else ()
        deed = Rebaseline(channels=channels, confirmed=form.confirmed)
        return self._command(machine, deed, who, form)

    def accept(self, episode: Episode, who: str, form: Form) -> Answer:
        machine = self._console.fleet.find(episode.device, episode.machine)
        if machine is None or not episode.latest:
            raise InputError("nothing was done: the alarm that you saw has ended")
        deed = Accept(episode.alarm, seen_as(episode, form), form.confirmed)
        if episode.alarm == BASELINE_ALARM:
            deed = Accept(confirmed=form.confirmed)
        return self._command(machine, deed, who, form)

    def push(self, machine: Watched, who: str, form: Form, bundle: bytes) -> Answer:
        decode_bundle(bundle, "the chosen file")
        self.send(machine, who, form, lambda _: pushes.Parcel(bundle))
        return self._answer(machine, form)

    def send(
        self, machine: Watched, who: str, form: Form, pack: Callable[[Remote], pushes.Parcel]
    ) -> None:
        """Start a push. It waits at the broker if the gateway is away."""
        if barrier := self.dispatcher.barrier(machine.device):
            raise InputError(barrier)

        def job(remote: Remote, on_news: OnNews) -> OrderRecord:
            return pushes.send(
                *(remote, machine.device, machine.name, pack(remote)),
                id=form.id,
                by=who,
                note=form.note,
                setup=form.setup,
                timeout=ANSWER_SECONDS,  # after that the gateway's list of orders tells
                on_news=on_news,
            )

        self._give(machine, "push", who, form, job)

    def withdraw(self, machine: Watched, who: str, form: Form) -> Answer:
        if barrier := self.dispatcher.barrier(machine.device):
            raise InputError(barrier)
        with self.dispatcher.remote() as remote:
            waiting = pushes.waiting_push(remote, machine.device, machine.name)
            if waiting and form.push and waiting.id != form.push:
                raise InputError("nothing was done: another push has replaced the one that you saw")
            record = pushes.withdraw(remote, machine.device, machine.name, by=who)
        self.dispatcher.learn(machine.device, machine.name, record)
        if record.fate == "done":
            raise InputError(f"too late: {record.message}")
        return Answer(record.message)

    def retire(self, machine: Watched, who: str, form: Form) -> Answer:
        gateway, now = self._console.fleet.gateways[machine.device], time.time()
        with self._console.database.write() as db:
            if not gateway.silence(now):
                raise InputError("the gateway is still reporting; stop it first")
            if not gateway.retired:
                gateway.retired = True
                save_gateway(db, gateway)
                key = AlarmKey(machine.device, GATEWAY, None)
                journal.add(db, Entry(key, (OWN_EPOCH, 0), now, "retire", who, form.note))
        self._console.changed()
        return Answer("Retired. It returns to the fleet if it reports again.")

    def waveform(self, machine: Watched, name: str, who: str) -> bytes:
        """From the history, or else fetched from the gateway and kept."""
        with self._console.database.read() as db:
            kept = measurements.read_capture(db, machine.id, name)
        if kept is not None:
            return kept
        if obstacle := self.dispatcher.obstacle(machine.device):
            raise InputError(obstacle)
        with self.dispatcher.remote() as remote:
            return self._pull(remote, machine, name, who)

    def _command(
        self,
        machine: Watched,
        deed: Deed,
        who: str,
        form: Form,
        afterwards: Callable[[Remote, OrderRecord], None] = lambda *_: None,
    ) -> Answer:
        if obstacle := self.dispatcher.obstacle(machine.device):
            raise InputError(obstacle)

        def job(remote: Remote, on_news: OnNews) -> OrderRecord:
            record = remote.order(
                *(machine.device, machine.name, deed),
                id=form.id,
                by=who,
                note=form.note,
                setup=form.setup,
                on_news=on_news,
            )
            afterwards(remote, record)
            return record

        self._give(machine, kind_of(deed), who, form, job)
        return self._answer(machine, form)

    def _give(self, machine: Watched, kind: OrderKind, who: str, form: Form, job: Job) -> None:
        def refuse_a_second(db: sqlite3.Connection) -> None:
            for order in orders.waiting(db, machine.device, machine.name):
                if order.record.kind == kind:
                    advice = "; withdraw it first" if kind == "push" else ""
                    raise InputError(f"a {kind} by {order.record.by} is still waiting{advice}")

        record = OrderRecord(
            id=form.id,
            kind=kind,
            fate="waiting",
            by=who,
            note=form.note,
            message="It is being sent.",
        )
        order = orders.Order(machine.device, machine.name, time.time(), record)
        self.dispatcher.give(order, job, refuse_a_second)

    def _answer(self, machine: Watched, form: Form) -> Answer:
        patience = (ANSWER_SECONDS, LONGEST_ANSWER_SECONDS)
        return answer_for(self.dispatcher.fate(machine.device, form.id, *patience))

    def _pull(self, remote: Remote, machine: Watched, name: str, who: str) -> bytes:
        received = 0

        def count(more: int) -> None:
            nonlocal received
            received += more
            if received > MAX_CAPTURE_BYTES:
                raise InputError(f"{name} is over {MAX_CAPTURE_BYTES:,} bytes; use gearwarden pull")

        with tempfile.TemporaryDirectory() as folder:
            target = (machine.device, machine.name)
            path = pull_file(
                remote, *target, "captures", name, Path(folder), by=who, progress=count
            )
            data = path.read_bytes()
        with self._console.database.write() as db:
            row = (machine.id, name, time.time(), data)
            db.execute("REPLACE INTO captures VALUES (?, ?, ?, ?)", row)
        return data
