"""Which model each machine runs, in one small file that is replaced whole.

It is apart from the database, so that a damaged database costs no model. The identity and the
serials live or die together: an old offer cannot be replayed to a device that has forgotten it.
"""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from gearwarden.agent.host.files import write_atomically
from gearwarden.agent.protocol.commands import Transfer, new_token

log = logging.getLogger(__name__)


class Entry(msgspec.Struct, frozen=True):
    current: str | None = None  # bundle versions
    previous: str | None = None
    configured: str | None = None  # of the agent file's model, when it was last seen
    trial_starts: int | None = None  # starts of the agent while the current model is on trial
    baseline_hours: float | None = None  # set while a baseline is being gathered
    configured_hours: float | None = None  # the agent file's, when it was last seen
    transfer: Transfer | None = None  # what became of the last offer
    sensors: str | None = None  # a digest of the settings that the active alarms rest on


class _Contents(msgspec.Struct):
    version: Literal[1]
    identity: str
    machines: dict[str, Entry]


class ModelRegistry:
    def __init__(self, state_folder: Path) -> None:
        self.damaged = False
        self._path = path = state_folder / "ledger.json"
        self._unsaved = False
        self._lock = threading.Lock()
        try:
            self._contents = msgspec.json.decode(path.read_bytes(), type=_Contents)
        except (OSError, ValueError) as error:
            self.damaged = not isinstance(error, FileNotFoundError)
            self._contents = _Contents(1, new_token(), {})
            with suppress(OSError):  # the next change tries again, and says so
                self._save()

    @property
    def identity(self) -> str:
        return self._contents.identity

    def entry(self, machine: str) -> Entry:
        return self._contents.machines.get(machine, Entry())

    def change(self, machine: str, *, must_last: bool = False, **fields: Any) -> None:
        """With `must_last`, a change that cannot be saved raises OSError and is not made."""
        with self._lock:
            before = self.entry(machine)
            self._contents.machines[machine] = after = replace(before, **fields)
            try:
                if after != before or self._unsaved:
                    self._save()
            except OSError as error:
                if must_last:
                    self._contents.machines[machine] = before
                    raise
                log.warning("%s: %s", self._path, error.strerror)

    def stopped_cleanly(self, machine: str | None = None) -> None:
        """Starts so far do not count against a model on trial: this machine's, or any."""
        for name in [machine] if machine else list(self._contents.machines):
            if self.entry(name).trial_starts:
                self.change(name, trial_starts=0)

    def _save(self) -> None:
        self._unsaved = True
        write_atomically(self._path, msgspec.json.encode(self._contents))
        self._unsaved = False
