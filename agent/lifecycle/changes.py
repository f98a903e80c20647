"""Carries out each change of one machine's model or settings, and tells what follows from it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gearwarden.agent.context import Context
from gearwarden.agent.delivery.active_alarms import Choice
from gearwarden.agent.delivery.saved_alarms import Alarm, Cause
from gearwarden.agent.lifecycle.life import Life, Settings, Setup, Trial
from gearwarden.agent.lifecycle.model_store import ModelStore
from gearwarden.agent.lifecycle.settings import machine_in_force, with_pushed
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.scoring import rehearse
from gearwarden.agent.protocol.commands import PushedSettings, Refusal, Transfer
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.models.bundle.file import bundle_version, decode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.decision.judge import is_outdated
from gearwarden.models.machine.compare import limit_differences, machine_difference
from gearwarden.models.machine.description import Machine

MOST_DIFFERENCES_TOLD = 12


class Checked(NamedTuple):
    """A push that is fit to be put in use, as long as the setup is still `against`."""

    bundle: bytes | None
    settings: Settings
    words: str
    against: Setup


class Changes:
    """For the machine's scoring thread, but for `check`."""

    def __init__(
        self, store: ModelStore, context: Context, alarms: AlarmLink, on_change: Callable[[], None]
    ) -> None:
        self.store = store
        self.rate: float | None = None  # of the sensor, once that is known
        self._context, self._alarms, self._on_change = context, alarms, on_change
        self._name = store.local.name

    def check(self, bundle: bytes | None, pushed: PushedSettings, by: str) -> Checked:
        """On any thread, since it may have to compile. Raises Refusal or InputError."""
        store, setup = self.store, self.store.life.current
        before, model = store.machine, store.model
        settings = with_pushed(store.local, setup.settings, pushed, by, self.rate)
        # Only what is pushed now can be refused for the sensor's rate.
        rate = self.rate if settings != setup.settings else None
        machine = machine_in_force(store.local, settings, rate)
        said = []
        if bundle:
            model = decode_bundle(bundle, "the new model")
            model.fitted_to(machine, self.rate)
            if difference := machine_difference(machine, model.machine):
                raise Refusal(
                    f"the model was trained on another machine, {model.machine.name!r}: "
                    f"{difference}. If the gateway's machine file is wrong, send the right one "
                    "with the model"
                )
            twin = f" It is that of a twin, {model.machine.name!r}."
            said.append(f"Model {bundle_version(bundle)} is installed.")
            said[-1] += twin if model.machine.name != self._name else ""
        rehearse(machine, model, self.rate)
        if pushed.machine or pushed.limits is not None:
            what = "machine file is" if pushed.machine else "limits are"
            changes = _listed(limit_differences(before, machine)) or "no limit changes"
            said.append(f"The {what} in force: {changes}.")
        if model:
            said += _fixed_by_training(machine, model)
        if bundle and model and (unapplied := _listed(limit_differences(machine, model.machine))):
            said.append(
                "The model was trained with other limits, which are NOT in force. Push its machine "
                f"file for these to apply: {unapplied}."
            )
        return Checked(bundle, settings, " ".join(said), setup)

    def install(self, checked: Checked, push: Transfer) -> None:
        life, order = self.store.life, push.order
        assert order
        if checked.against.settings != life.current.settings:
            raise Refusal("the settings changed while it was being checked; send it again")
        if checked.bundle:
            aside = " The learning is set aside; a rollback resumes it." * bool(life.current.plan)
            push = push.became("waiting", checked.words + aside)
            version = self.store.bundles.add(checked.bundle)
            life = life.installed(version, checked.settings, Trial(push=push))
            cause = Cause("model_changed", f"it does not hold under model {version}")
        else:
            push = push.became("done", checked.words)
            life = life.configured(checked.settings)
            cause = Cause("settings_changed", "it does not hold under the new settings")
        self.move_to(life, replace(cause, by=order.by, order=order.id), transfer=push)

    def roll_back(self, order: OrderRecord) -> OrderRecord:
        before, life = self.store.machine, self.store.life.rolled_back()
        machine, _ = self.store.open(life.current)
        name = life.current.in_words()
        words = f"{name[0].upper()}{name[1:]} is in use again."
        if replace(life.current, settings=self.store.life.current.settings) == life.previous:
            words = "The earlier settings are in force again."
        if changes := _listed(limit_differences(before, machine)):
            words += f" Limits: {changes}."
        if self.store.life.current.plan and not life.current.plan:
            words += " The learning is set aside; another rollback resumes it."
        if not life.current.model:
            life = held_for(self._alarms.now(), life)
        order = order.became("done", words)
        cause = Cause("model_changed", "it does not hold after the rollback", order.by, order.id)
        if life.current.model == self.store.life.current.model:
            cause = replace(cause, ending="settings_changed")
        # With no model, nothing could ever see a model's alarm gone.
        self.move_to(life, cause, order, ends=lambda a: a.learned and not life.current.model)
        return order

    def prove(self) -> None:
        trial = self.store.life.trial
        self.store.move_to(self.store.life.proved())
        if trial and trial.push:
            self.store.settle(trial.push.became("done", trial.push.message))
        self.tell_fates()

    def give_up(self, error: Exception) -> None:
        self.store.give_up(repr(error))
        cause = Cause("model_changed", "the model that raised it was given up")
        self.unsettle(cause, new_model=True)
        self._on_change()
        self.tell_fates()

    def move_to(
        self,
        life: Life,
        cause: Cause | None,
        order: OrderRecord | None = None,
        transfer: Transfer | None = None,
        ends: Choice | None = None,
    ) -> None:
        """The alarms that `ends` chooses end at once. Others that clear soon have that cause."""
        trial, model = self.store.life.trial, self.store.life.current.model
        self.store.move_to(life, order, transfer)
        if trial and trial.push and not (life.trial and life.trial.push == trial.push):
            words = f"{trial.push.message} Another change came during its trial."
            self._tell_transfer(trial.push.became("done", words))
            if self.store.entry.transfer == trial.push:
                self.store.note(transfer=trial.push.became("done", words))
        if cause and ends:
            self._alarms.end(ends, cause, unshelve=True)
        if cause:
            self.unsettle(cause, new_model=life.current.model != model)
        self._on_change()
        self.tell_fates()

    def unsettle(self, cause: Cause, new_model: bool) -> None:
        outdated = partial(is_outdated, machine=self.store.machine, new_model=new_model)
        self._alarms.unsettle(cause, outdated)

    def tell_fates(self) -> None:
        """Those that were saved with a change. Telling one again changes nothing."""
        entry = self.store.entry
        if entry.order:
            self.tell_order(entry.order)
        if entry.transfer:
            self._tell_transfer(entry.transfer)

    def tell_order(self, order: OrderRecord) -> None:
        self._context.post(partial(self._context.reporter.orders[self._name].update, order))

    def _tell_transfer(self, transfer: Transfer) -> None:
        self._context.post(partial(self._context.reporter.transfer, self._name, transfer))


def held_for(alarms: Iterable[Alarm], life: Life) -> Life:
    """Taking a model away does not say that what it found is normal."""
    for alarm in alarms:
        if alarm.learned and alarm.spoils_signal:
            return life.held(f"The model was taken away while its {alarm.name} alarm was on.")
    return life


def differences(in_force: Machine, model: Model) -> list[str]:
    """How the machine file that a model was trained with differs from the one in force."""
    found = [
        f"Limit since training: {text}." for text in limit_differences(model.machine, in_force)
    ]
    if other := machine_difference(in_force, model.machine):
        found.append(f"The machine file no longer describes the model's machine: {other}.")
    return found + _fixed_by_training(in_force, model)


def _fixed_by_training(in_force: Machine, model: Model) -> list[str]:
    trained = model.machine
    same = {
        "window": in_force.window_seconds() == trained.window_seconds(),
        "[osvm]": in_force.osvm == trained.osvm,
        "[dpca]": in_force.dpca == trained.dpca,
        "[telemetry]": in_force.telemetry == trained.telemetry,
    }
    return [
        f"The machine file's {name} applies only to the next training; the model keeps its own."
        for name in same
        if not same[name]
    ]


def _listed(phrases: list[str]) -> str:
    more = len(phrases) - MOST_DIFFERENCES_TOLD
    return "; ".join(phrases[:MOST_DIFFERENCES_TOLD]) + (f"; and {more} more" if more > 0 else "")
