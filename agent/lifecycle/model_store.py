"""One machine's models: the one in use, the one before it, and the way back."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gearwarden.agent.host.files import write_atomically
from gearwarden.agent.lifecycle.registry import Entry, ModelRegistry
from gearwarden.agent.protocol.commands import Refusal, Transfer
from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES, bundle_version, decode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine

log = logging.getLogger(__name__)

MOST_TRIAL_STARTS = 3


class ModelStore:
    """The model that arrived last is the one in use: pushed, trained here, or in the agent file."""

    def __init__(
        self, machine: Machine, configured: str | None, folder: Path, ledger: ModelRegistry
    ) -> None:
        self.model: Model | None = None
        self.version: str | None = None
        self.trouble: str | None = None  # why the model in use is not the one that should be
        self.given_up = False  # whether the model of the last run has left the agent file
        self._file_error = ""  # why the agent file's model cannot be used
        self._machine, self._folder, self._ledger = machine, folder, ledger
        self._configured = Path(configured) if configured else None
        self._adopt_configured()
        entry = self.entry
        if entry.trial_starts is not None:
            self._change(trial_starts=entry.trial_starts + 1)
        if (entry.trial_starts or 0) >= MOST_TRIAL_STARTS:
            self.step_back("the agent kept dying while it was on trial")
        elif entry.current and not self.model:
            try:
                self.model, self.version = self._load(entry.current), entry.current
            except InputError as error:
                # The ledger is left as it is: the cause may be gone at the next start.
                self.model = self._load_previous()
                self.version = entry.previous if self.model else None
                self.trouble = f"{self._file_error}{error}. {self._fallback_words()}"

    @property
    def entry(self) -> Entry:
        return self._ledger.entry(self._machine.name)

    @property
    def on_trial(self) -> bool:
        return self.entry.trial_starts is not None

    def install(self, data: bytes, model: Model, transfer: Transfer | None = None) -> None:
        """Put a checked model on trial. If the disk refuses, OSError, and nothing has changed."""
        version = bundle_version(data)
        write_atomically(self._path(version), data)
        # A model that has not passed its own trial is nothing to fall back on.
        proven = None if self.on_trial or self.version == version else self.version
        self._change(
            must_last=True,
            current=version,
            previous=proven or self.entry.previous,
            trial_starts=0,
            baseline_hours=None,
            transfer=transfer or self.entry.transfer,
        )
        self._use(model)

    def confirm(self) -> None:
        self._change(trial_starts=None, **self._verdict("installed", f"model {self.version}"))

    def step_back(self, cause: str) -> None:
        """Give up the model in use for good."""
        failed, previous = self.entry.current, self._load_previous()
        self.model = previous
        words = f"Model {failed} failed: {cause}. {self._fallback_words()}"
        self._change(
            current=self.entry.previous if previous else None,
            previous=None,
            trial_starts=None,
            **self._verdict("refused", words),
        )
        self._use(previous)
        self.trouble = words

    def roll_back(self) -> None:
        """Exchange the two models, so that a second rollback undoes the first."""
        entry = self.entry
        if not entry.previous:
            raise Refusal("there is no previous model")
        model = self._load(entry.previous)
        self._change(
            must_last=True,
            current=entry.previous,
            previous=entry.current,
            trial_starts=None,
            baseline_hours=None,
            **self._verdict("refused", "it was rolled back while on trial"),
        )
        self._use(model)

    def start_baseline(self, hours: float, must_last: bool = False) -> None:
        self._change(
            must_last=must_last,
            current=None,
            previous=self.version or self.entry.previous,
            trial_starts=None,
            baseline_hours=hours,
            **self._verdict("refused", "a new baseline was ordered while it was on trial"),
        )
        self.model = self.version = None

    def _adopt_configured(self) -> None:
        entry = self.entry
        if not self._configured:
            if entry.configured:  # it was taken out of the agent file
                pushed = entry.current if entry.current != entry.configured else None
                self.given_up = entry.current == entry.configured
                self._change(configured=None, current=pushed)
            return
        if not (entry.configured or entry.current or self._configured.is_file()):
            # It has never been there, so this is a mistake in the agent file and not a failure.
            raise InputError(
                f"{self._configured}: no such file, named as the model of {self._machine.name!r}; "
                "correct `model` in the agent file, or take it out to learn one here"
            )
        try:
            data = _read(self._configured)
            version = bundle_version(data)
            if version == entry.configured and version != entry.current:
                return  # something newer has taken its place
            self.model = self._decode(data, self._configured)
        except InputError as error:
            kept = f"The stored model {entry.current} is in use." if entry.current else ""
            self._file_error = f"{error}. "
            self.trouble = f"{self._file_error}{kept or self._fallback_words()}"
            return
        with suppress(OSError):  # the copy serves only a later rollback, or a damaged original
            copy = self._path(version)
            if not copy.exists() or copy.read_bytes() != data:
                write_atomically(copy, data)
        if version != entry.current:
            previous = entry.current or entry.previous
            self._change(current=version, previous=previous, trial_starts=None, baseline_hours=None)
        self._change(configured=version)
        self._use(self.model)

    def _use(self, model: Model | None) -> None:
        entry = self.entry
        self.model, self.version, self.trouble = model, entry.current, None
        with suppress(OSError):
            for path in self._folder.glob("*.gwm"):
                if path.stem not in (entry.current, entry.previous):
                    path.unlink()

    def _verdict(self, stage: Any, message: str) -> dict[str, Any]:
        transfer = self.entry.transfer
        if transfer and transfer.stage == "trial":
            return {"transfer": replace(transfer, stage=stage, message=message)}
        return {}

    def _fallback_words(self) -> str:
        if self.model:
            return f"The previous model {self.entry.previous} is in use."
        return "Only sensors and absolute limits are checked."

    def _load_previous(self) -> Model | None:
        try:
            return self._load(self.entry.previous) if self.entry.previous else None
        except InputError as error:
            log.warning("%s", error)
            return None

    def _load(self, version: str) -> Model:
        path = self._path(version)
        data = _read(path)
        if bundle_version(data) != version:
            raise InputError(f"{path}: the file is damaged")
        return self._decode(data, path)

    def _decode(self, data: bytes, path: Path) -> Model:
        model = decode_bundle(data, str(path))
        model.fitted_to(self._machine, None)
        return model

    def _path(self, version: str) -> Path:
        return self._folder / f"{version}.gwm"

    def _change(self, **fields: Any) -> None:
        self._ledger.change(self._machine.name, **fields)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BUNDLE_BYTES:
            raise InputError(f"{path}: larger than {MAX_BUNDLE_BYTES:,} bytes, so not a model")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
