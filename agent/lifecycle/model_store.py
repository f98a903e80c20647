"""One machine's Life, kept on disk, and the model and settings that it says are in use."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.agent.lifecycle.bundles import Bundles, read_bundle
from gearwarden.agent.lifecycle.life import Life, Settings, Setup
from gearwarden.agent.lifecycle.registry import Entry, LocalFiles, ModelRegistry
from gearwarden.agent.lifecycle.settings import after_local_edit, look_at_files, machine_in_force
from gearwarden.agent.protocol.commands import Transfer
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.bundle.file import bundle_version, decode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine

MOST_TRIAL_STARTS = 3
UNWATCHED = "Only sensors, limits and clear defects are checked."


class ModelStore:
    """What arrived last is in use: pushed, trained here, or put in the gateway's own files."""

    def __init__(
        self, local: Machine, config: MonitorConfig, folder: Path, registry: ModelRegistry
    ) -> None:
        self.local = self.machine = local
        self.model: Model | None = None
        self.version: str | None = None
        self.trouble: str | None = None  # why what is in use is not what should be
        self.edited: Cause | None = None  # what a person changed in the files since the last run
        self.displaced = ""  # whose pushed settings that edit has replaced
        self.bundles = Bundles(folder)
        self._registry = registry
        self._decoded: tuple[str, Model] | None = None  # the last, since decoding replays a test
        if local.name not in registry.machines():
            self._recover(config)
        complaint = self._follow_files(config)
        if trial := self.life.trial:
            self._save(replace(self.life, trial=replace(trial, starts=trial.starts + 1)))
        if trial and trial.starts >= MOST_TRIAL_STARTS:
            self.give_up("the agent kept dying while it was on trial")
            return
        self._load()
        if complaint:
            rest = f"The stored model {self.version} is in use." if self.model else UNWATCHED
            self.trouble = f"{complaint}. {self.trouble or rest}"

    @property
    def entry(self) -> Entry:
        return self._registry.entry(self.local.name)

    @property
    def life(self) -> Life:
        return self.entry.life

    @property
    def token(self) -> str:
        """State.setup."""
        return f"{self._registry.identity}-{self.life.changes}"

    def note(self, **fields: object) -> None:
        self._registry.change(self.local.name, lambda entry: replace(entry, **fields))

    def move_to(
        self, life: Life, order: OrderRecord | None = None, transfer: Transfer | None = None
    ) -> None:
        """For an order or a push, a disk that refuses raises OSError, and nothing has changed."""
        changed = life.changes != self.life.changes
        self._save(life, order, transfer)
        if changed:
            self._load()
            self.bundles.keep_only(
                [setup.model for setup in (life.current, life.previous) if setup]
            )

    def give_up(self, cause: str) -> None:
        failed, trial = self.life.current.model, self.life.trial
        self.move_to(self.life.failed())
        rest = f"The previous model {self.version} is in use." if self.model else UNWATCHED
        self.trouble = f"Model {failed} failed: {cause}. {rest}"
        if trial and trial.push:
            self.settle(trial.push.became("refused", self.trouble))

    def settle(self, push: Transfer) -> None:
        """Unless a later offer has taken its place in the record."""
        if not (latest := self.entry.transfer) or latest.serial <= push.serial:
            self.note(transfer=push)
        if push.order:
            self.note(order=push.order)

    def open(self, setup: Setup) -> tuple[Machine, Model | None]:
        """Raises InputError if that setup cannot be used."""
        machine = machine_in_force(self.local, setup.settings)
        return machine, self._open_model(setup.model, machine) if setup.model else None

    def _save(
        self, life: Life, order: OrderRecord | None = None, transfer: Transfer | None = None
    ) -> None:
        def edit(entry: Entry) -> Entry:
            return replace(
                entry, life=life, order=order or entry.order, transfer=transfer or entry.transfer
            )

        self._registry.change(self.local.name, edit, must_last=bool(order or transfer))

    def _load(self) -> None:
        """The record is left as it is: a cause of trouble may be gone at the next start."""
        life, troubles = self.life, []
        try:
            self.machine = machine_in_force(self.local, life.current.settings)
        except InputError as error:
            self.machine = self.local
            troubles.append(f"{error}. The gateway's own machine file is in force.")
        self.model = self.version = None
        if wanted := life.current.model:
            try:
                self.model, self.version = self._open_model(wanted, self.machine), wanted
            except InputError as error:
                if earlier := life.previous and life.previous.model:
                    with suppress(InputError):
                        self.model, self.version = self._open_model(earlier, self.machine), earlier
                rest = f"The previous model {self.version} is in use." if self.model else UNWATCHED
                troubles.append(f"{error}. {rest}")
        self.trouble = " ".join(troubles) or None

    def _open_model(self, version: str, machine: Machine) -> Model:
        if not (self._decoded and self._decoded[0] == version):
            data = self.bundles.read(version)
            self._decoded = version, decode_bundle(data, str(self.bundles.path(version)))
        self._decoded[1].fitted_to(machine, None)
        return self._decoded[1]

    def _recover(self, config: MonitorConfig) -> None:
        """With the record lost, the bundles on disk still tell which came last."""
        if versions := self.bundles.newest_first():
            current, *earlier = (Setup(model=version) for version in versions)
            named = None
            with suppress(InputError):
                named = bundle_version(read_bundle(Path(config.model))) if config.model else None
            self.note(
                is_new=False,
                life=Life(current=current, previous=earlier[0] if earlier else None),
                files=LocalFiles(model=named if named in versions else None),
            )

    def _follow_files(self, config: MonitorConfig) -> str:
        """Take up what was edited on the gateway. Returns why its model file cannot be used."""
        before, now, life = self.entry.files, look_at_files(config), self.life
        if before.machine and before.machine != now.machine:
            self.edited = Cause("settings_changed", "the machine file was changed on the gateway")
            life = self._with_local_edit(life, before, now)
        if (plan := life.current.plan) and before.baseline_hours != now.baseline_hours:
            if config.baseline_hours:
                life = life.replanned(replace(plan, hours=config.baseline_hours))
            else:
                life = replace(life, current=replace(life.current, plan=None))
        complaint, version = "", None
        try:
            version = self._read_named_model(config, life)
        except InputError as error:
            if not (before.model or life.current.model or Path(config.model or "").is_file()):
                # It has never been there, so this is a mistake in the agent file.
                raise InputError(
                    f"{config.model}: no such file, named as the model of {self.local.name!r}; "
                    "correct `model` in the agent file, or take it out to learn one here"
                ) from error
            complaint, version = str(error), before.model
        if version != before.model:
            earlier = life.current.model
            if version:
                life = life.installed(version, life.current.settings, None)
            elif before.model:
                life = life.without(before.model)
            if earlier and earlier != life.current.model:
                words = "names another model" if version else "names no model now"
                self.edited = Cause("model_changed", f"the agent file {words}")
        self.note(life=life, files=replace(now, model=version), removed=False)
        return complaint

    def _with_local_edit(self, life: Life, before: LocalFiles, now: LocalFiles) -> Life:
        def edited(setup: Setup) -> Setup:
            return replace(setup, settings=after_local_edit(setup.settings, before, now))

        current = edited(life.current)
        if current != life.current:
            self.displaced = life.current.settings.by
        previous = life.previous and edited(life.previous)
        return replace(life, current=current, previous=previous, changes=life.changes + 1)

    def _read_named_model(self, config: MonitorConfig, life: Life) -> str | None:
        if not config.model:
            return None
        data = read_bundle(Path(config.model))
        version = bundle_version(data)
        if version == self.entry.files.model and version != life.current.model:
            return version  # something newer has taken its place
        self._decoded = version, decode_bundle(data, config.model)
        settings = life.current.settings if version == life.current.model else Settings()
        self._decoded[1].fitted_to(machine_in_force(self.local, settings), None)
        with suppress(OSError):  # the copy serves only a later rollback, or a damaged original
            self.bundles.add(data)
        return version
