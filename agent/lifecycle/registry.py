"""What each machine runs, in a small file that is replaced whole and kept twice.

It is apart from the database, so that a damaged database costs no model. The identity and the
serials live or die together: an old offer cannot be replayed to a device that has forgotten it.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gearwarden.agent.host.files import write_atomically
from gearwarden.agent.lifecycle.life import Life, Plan, Setup, Trial
from gearwarden.agent.protocol.commands import Transfer, new_token
from gearwarden.agent.protocol.fates import OrderRecord

log = logging.getLogger(__name__)

FILE, COPY = "ledger.json", "ledger.copy.json"


class LocalFiles(Struct, frozen=True):
    """The agent file and the machine file as they were last seen, by which an edit is known."""

    path: str = ""  # of the machine file
    source: str = ""  # this and the next two are digests
    machine: str = ""
    limits: str = ""
    model: str | None = None  # the version of the agent file's
    baseline_hours: float | None = None


class Entry(Struct, frozen=True):
    life: Life = Life()
    files: LocalFiles = LocalFiles()
    transfer: Transfer | None = None  # what became of the last offer
    order: OrderRecord | None = None  # the last to change `life`, so that no crash hides its fate
    snapshots_of: str = ""  # the plan whose snapshots are on disk
    own_alarms: tuple[str, ...] = ()  # those that exist only because of the machine's settings
    is_new: bool = True  # and the broker has yet to say whether it knows of an earlier life
    removed: bool = False  # from the agent file


class _Contents(Struct):
    version: Literal[2]
    identity: str
    machines: dict[str, Entry]


class ModelRegistry:
    def __init__(self, state_folder: Path) -> None:
        self._paths = [state_folder / FILE, state_folder / COPY]
        self._lock = threading.Lock()
        copies = [_read(path) for path in self._paths]
        found = next(filter(None, copies), None)
        self.damaged = any(
            path.exists() and not copy for path, copy in zip(self._paths, copies, strict=True)
        )
        self.lost = found is None
        self._contents = found or _Contents(2, new_token(), {})
        self._unsaved = copies != [self._contents] * 2
        with suppress(OSError):  # the next change tries again, and says so
            if self._unsaved:
                self._save()

    @property
    def identity(self) -> str:
        return self._contents.identity

    def machines(self) -> list[str]:
        return list(self._contents.machines)

    def entry(self, machine: str) -> Entry:
        return self._contents.machines.get(machine, Entry())

    def change(self, machine: str, edit: Callable[[Entry], Entry], must_last: bool = False) -> None:
        """With `must_last`, a change that cannot be saved raises OSError and is not made."""
        with self._lock:
            before = self.entry(machine)
            self._contents.machines[machine] = after = edit(before)
            try:
                if after != before or self._unsaved:
                    self._save()
            except OSError as error:
                if must_last:
                    self._contents.machines[machine] = before
                    raise
                log.warning("%s: %s", self._paths[0], error.strerror)

    def rename(self, old: str, new: str) -> None:
        moved = self._contents.machines.pop(old)
        self.change(new, lambda _: replace(moved, transfer=None, order=None, removed=False))

    def write_anew(self) -> None:
        with self._lock:
            self._save()

    def stopped_cleanly(self, machine: str | None = None) -> None:
        """Starts so far do not count against a model on trial: this machine's, or any."""

        def forgive(entry: Entry) -> Entry:
            trial = entry.life.trial and replace(entry.life.trial, starts=0)
            return replace(entry, life=replace(entry.life, trial=trial))

        for name in [machine] if machine else self.machines():
            self.change(name, forgive)

    def _save(self) -> None:
        self._unsaved = True
        for path in reversed(self._paths):  # the copy is never the older of the two
            write_atomically(path, msgspec.json.encode(self._contents))
        self._unsaved = False


class _EntryV1(Struct):
    current: str | None = None
    previous: str | None = None
    configured: str | None = None
    trial_starts: int | None = None
    baseline_hours: float | None = None
    configured_hours: float | None = None
    transfer: Transfer | None = None

    def upgraded(self) -> Entry:
        plan = None
        if self.baseline_hours:
            plan = Plan(id="1", purpose="commissioning", hours=self.baseline_hours)
            plan = replace(plan, purpose="baseline") if self.previous else plan
        push = self.transfer if self.transfer and self.transfer.stage == "trial" else None
        life = Life(
            current=Setup(model=self.current, plan=plan),
            previous=Setup(model=self.previous) if self.previous else None,
            trial=None if self.trial_starts is None else Trial(self.trial_starts, push),
        )
        files = LocalFiles(model=self.configured, baseline_hours=self.configured_hours)
        return Entry(life, files, self.transfer, snapshots_of="1", is_new=False)


class _ContentsV1(Struct):
    version: Literal[1]
    identity: str
    machines: dict[str, _EntryV1]


def _read(path: Path) -> _Contents | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=_Contents)
    with suppress(OSError, ValueError):
        old = msgspec.json.decode(path.read_bytes(), type=_ContentsV1)
        return _Contents(2, old.identity, {name: e.upgraded() for name, e in old.machines.items()})
    return None
