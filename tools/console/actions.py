"""What a person can do from the console.

Each act leaves an entry that says who did it. Where the gateway obeys, its event makes that entry.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gearwarden.agent.protocol.commands import (
    Acknowledge,
    AnyAction,
    Capture,
    Rebaseline,
    Rollback,
    Shelve,
)
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.models.bundle.file import bundle_version, decode_bundle
from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.alarm_history import AlarmKey, Entry, Episode
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.ingest import OWN_EPOCH, save_gateway
from gearwarden.tools.console.service import Console
from gearwarden.tools.remote.client import Remote
from gearwarden.tools.remote.transfers import pull_file, push

ANSWER_SECONDS = 10
PUSH_SECONDS = 60
MAX_CAPTURE_BYTES = 200_000_000


class Actions:
    """Each method blocks, and returns a sentence for the person or raises InputError."""

    def __init__(self, console: Console, key: Ed25519PrivateKey | None) -> None:
        self._console, self._key = console, key

    @property
    def has_key(self) -> bool:
        return self._key is not None

    def obstacle(self, device: str) -> str | None:
        """Why this gateway cannot be given an order now."""
        gateway = self._console.fleet.gateways.get(device)
        if self._key is None:
            return "the console was started without a signing key (--key)"
        if gateway is None or gateway.status is None or gateway.silence(time.time()):
            return "the gateway is silent"
        return None if gateway.status.remote else "the gateway trusts no key"

    def acknowledge(self, episode: Episode, who: str, note: str) -> str:
        caveat = self._on_alarm(episode, Acknowledge(episode.alarm), "acknowledge", who, note)
        return f"Acknowledged{caveat}."

    def shelve(self, episode: Episode, who: str, note: str, seconds: float) -> str:
        change, until = ("shelve", time.time() + seconds) if seconds else ("unshelve", None)
        caveat = self._on_alarm(episode, Shelve(episode.alarm, seconds), change, who, note, until)
        return f"{change.capitalize()}d{caveat}."

    def note(self, episode: Episode, who: str, note: str) -> str:
        if not note.strip():
            raise InputError("the note is empty")
        self._record_on_alarm(episode, "note", who, note)
        return "Note added."

    def capture(self, machine: Watched, who: str) -> str:
        with self._order(machine, "capture", who) as remote:
            reply = remote.command(machine.device, machine.name, Capture(), by=who)
            for file in reply.files[:1]:
                self._pull(remote, machine, file.name, who)
        return "Captured. The waveform is under Spectra."

    def push(self, machine: Watched, who: str, bundle: bytes) -> str:
        decode_bundle(bundle, "the chosen file")
        version = bundle_version(bundle)
        with self._order(machine, "push", who, can_wait=True) as remote:
            transfer = push(
                remote, machine.device, machine.name, bundle, by=who, timeout=PUSH_SECONDS
            )
        if outcome := {"installed": "is installed", "trial": "is on trial"}.get(transfer.stage):
            return f"Model {version} {outcome}."
        waiting = f"Model {version} waits at the broker until the gateway takes it."
        self._record(machine, "push", who, waiting)
        return waiting

    def rollback(self, machine: Watched, who: str, note: str) -> str:
        return self._on_machine(machine, Rollback(), "rollback", who, note)

    def rebaseline(self, machine: Watched, who: str, note: str) -> str:
        return self._on_machine(machine, Rebaseline(), "rebaseline", who, note)

    def retire(self, machine: Watched, who: str, note: str) -> str:
        gateway = self._console.fleet.gateways[machine.device]
        if not gateway.silence(time.time()):
            raise InputError("the gateway is still reporting; stop it first")
        with self._console.database.write() as db:
            gateway.retired = True
            save_gateway(db, gateway)
        self._record(machine, "retire", who, note, about=GATEWAY)
        return "Retired. It returns to the fleet if it reports again."

    def waveform(self, machine: Watched, name: str, who: str) -> bytes:
        """From the history, or else fetched from the gateway and kept."""
        with self._console.database.read() as db:
            kept = measurements.read_capture(db, machine.id, name)
        if kept is not None:
            return kept
        with self._remote(machine.device) as remote:
            return self._pull(remote, machine, name, who)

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

    def _on_alarm(
        self,
        episode: Episode,
        action: AnyAction,
        change: str,
        who: str,
        note: str,
        until: float | None = None,
    ) -> str:
        """The gateway is told if it can be, and its own event then makes the entry."""
        caveat = ""
        if episode.ended is None and episode.epoch != OWN_EPOCH:
            try:
                with self._remote(episode.device) as remote:
                    target = (episode.device, episode.machine)
                    remote.command(*target, action, by=who, note=note, timeout=ANSWER_SECONDS)
                return ""
            except InputError as error:
                caveat = f" in this console only, since {error}"
        self._record_on_alarm(episode, change, who, note, until)
        return caveat

    def _on_machine(
        self, machine: Watched, action: AnyAction, change: str, who: str, note: str
    ) -> str:
        with self._order(machine, change, who) as remote:
            reply = remote.command(machine.device, machine.name, action, by=who, note=note)
        return reply.message or "Done."

    def _remote(self, device: str, can_wait: bool = False) -> Remote:
        if (obstacle := self.obstacle(device)) and not (can_wait and self._key):
            raise InputError(obstacle)
        return Remote(self._console.broker, self._key)

    @contextmanager
    def _order(
        self, machine: Watched, change: str, who: str, can_wait: bool = False
    ) -> Iterator[Remote]:
        try:
            with self._remote(machine.device, can_wait) as remote:
                yield remote
        except InputError as error:
            self._record(machine, change, who, f"Failed: {error}")
            raise

    def _record_on_alarm(
        self, episode: Episode, change: str, who: str, text: str, until: float | None = None
    ) -> None:
        with self._console.database.write() as db:
            position = alarm_history.last_position(
                db, alarm_history.episode_of(db, episode.id) or episode
            )
            alarm_history.add(
                db, Entry(episode.key, position, time.time(), change, who, text, until)
            )
        self._console.changed()

    def _record(self, machine: Watched, change: str, who: str, text: str, about: str = "") -> None:
        key = AlarmKey(machine.device, about or machine.name, None)
        with self._console.database.write() as db:
            alarm_history.add(db, Entry(key, (OWN_EPOCH, 0), time.time(), change, who, text))
        self._console.changed()
