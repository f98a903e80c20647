"""A person says that the running behind an alarm is normal, and the model is extended with it."""

from msgspec.structs import replace

from gearwarden.agent.delivery.saved_alarms import Alarm, Cause
from gearwarden.agent.lifecycle.baselines import Baselines
from gearwarden.agent.lifecycle.changes import Changes
from gearwarden.agent.lifecycle.life import Trial
from gearwarden.agent.lifecycle.trainer import NotTrained, TrainingResult
from gearwarden.agent.lifecycle.training_run import TrainingRun
from gearwarden.agent.lifecycle.unusual_running import UnusualRunning
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.commands import Accept, Refusal, Unconfirmed
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import Learning
from gearwarden.models.events import Reading

GATHERING = "Gathering more of this running."
TRAINING = "Training on the running that raised the alarm."


class Accepting:
    """For the machine's scoring thread."""

    def __init__(
        self,
        changes: Changes,
        baselines: Baselines,
        alarms: AlarmLink,
        unusual: UnusualRunning,
        training: TrainingRun,
    ) -> None:
        self._changes, self._baselines, self._alarms = changes, baselines, alarms
        self._store, self._unusual, self._training = changes.store, unusual, training
        self._order: OrderRecord | None = None
        self._confirmed = False
        self._accepted: dict[str, Alarm] = {}  # as they were when the person spoke
        self._setup, self._model = changes.store.token, changes.store.version
        self._kept_for = _worst(self._on_condition())
        # The alarms that the kept running raised. They speak against it even once they have ended.
        past = alarms.past() if unusual.snapshots.count else []
        self._raised = {alarm.name: alarm for alarm in past if alarm.is_condition}

    def follow_setup(self) -> None:
        """After any change of model, settings or stream."""
        self._unusual.begin_stream(self._store.machine, self._changes.rate)
        if self._setup != self._store.token:
            self._setup = self._store.token
            self._refuse("the model or the settings changed meanwhile")
        if self._model != self._store.version:  # another finds other running unusual
            self._model, self._kept_for = self._store.version, 0
            self._unusual.forget()
            self._raised.clear()

    def add(self, block: TimedBlock, readings: list[Reading], reading: Reading | None) -> None:
        active = self._alarms.active
        found = self._on_condition()
        if self._order and (worse := self._worse(found)):
            self._refuse(worse)
        worst = _worst(found)
        if worst > self._kept_for:
            self._unusual.forget()
            self._raised.clear()
        self._kept_for = worst
        self._raised.update((alarm.name, alarm) for alarm in found)
        if found and self._store.model:
            # Never what a faulty sensor gave, nor running that is past a safety limit.
            sound = all(alarm.is_condition for alarm in active if alarm.spoils_signal)
            self._unusual.add(block, readings, sound and _is_unusual(reading, worst))
        if self._order and not self._training.running:
            self._advance(self._order, more_to_come=bool(found))

    def learning(self, reading: Reading | None) -> Learning | None:
        if not self._order:
            return None
        idle = not (self._training.running or _is_unusual(reading, self._kept_for))
        return Learning(
            purpose="accept",
            progress=1.0 if self._training.running else self._unusual.progress,
            hours=self._unusual.hours,
            paused="The machine is not running as it did in the alarm." if idle else "",
        )

    def start(self, action: Accept, order: OrderRecord) -> OrderRecord:
        plan, store = self._baselines.plan, self._store
        if self._order:
            raise Refusal(f"{self._order.by} has already accepted it, and that is under way")
        alarms = self._acceptable(action)
        if plan and not store.model:
            if not (alarms or plan.hold):
                raise Refusal("nothing holds up the baseline that is being learned")
            self._warn(action, [*_defects(alarms), *filter(None, [plan.hold])])
            return self._baselines.accept(_worst(alarms), order)
        if plan and plan.hold:
            self._warn(action, [plan.hold])
            return self._baselines.accept(0, order)
        if plan or not store.model or store.version != store.life.current.model:
            raise Refusal("a sensor is being relearned" if plan else "there is no model to add to")
        if not (alarms or self._unusual.snapshots.count):
            raise Refusal("the model finds nothing unusual, so there is nothing to accept")
        rising = ["It has been getting worse, as damage does."] * self._unusual.is_rising()
        active = {alarm.name for alarm in alarms}
        ended = _defects([alarm for name, alarm in self._raised.items() if name not in active])
        if ended:
            ended.append("That alarm has ended, but the running behind it would be learned.")
        self._warn(action, [*_defects(alarms), *ended, *rising])
        self._accepted, self._confirmed = {alarm.name: alarm for alarm in alarms}, action.confirmed
        self._order = order.became("waiting", GATHERING, self._unusual.progress)
        self._unusual.wanted = True
        self._advance(self._order, more_to_come=bool(alarms))
        return self._order

    def _acceptable(self, action: Accept) -> list[Alarm]:
        """They all come of the same running, so accepting one accepts them all."""
        active = self._alarms.now()
        named = next((alarm for alarm in active if alarm.name == action.alarm), None)
        if named and (change := named.state.changed_since(action.seen)):
            raise Refusal(change)
        if action.alarm and not named and not (action.seen and self._unusual.snapshots.count):
            known = ", ".join(alarm.name for alarm in active) or "none"
            raise Refusal(f"no alarm {action.alarm!r} is active (active: {known})")
        if action.alarm and not named and self._on_condition():
            raise Refusal("the alarm that you saw has ended, and another is on")
        for alarm in active:
            if not alarm.is_condition and (alarm.spoils_signal or alarm is named):
                raise Refusal(
                    f"the {alarm.name} alarm comes from a limit or a sensor, which accepting never "
                    f"changes: {alarm.event.message}"
                )
        return [alarm for alarm in active if alarm.is_condition]

    def _warn(self, action: Accept, reasons: list[str]) -> None:
        if reasons and not action.confirmed:
            raise Unconfirmed(f"accepting could hide a real fault for good. {' '.join(reasons)}")

    def _worse(self, found: list[Alarm]) -> str:
        """The person's word does not cover what came after it."""
        if _worst(found) > _worst(list(self._accepted.values())):
            return "the alarm has got worse since it was accepted"
        return ""

    def _advance(self, order: OrderRecord, more_to_come: bool) -> None:
        progress = self._unusual.progress
        if progress < 1 and more_to_come:
            news = order.became("waiting", GATHERING, progress)
        else:
            news = order.became("waiting", TRAINING, 1.0)
            self._training.start(self._unusual.snapshots, self._trained)
        if news != order:
            self._order = news
            self._changes.tell_order(news)

    def _trained(self, result: TrainingResult) -> None:
        order, store = self._order, self._store
        assert order
        if isinstance(result, NotTrained):
            self._refuse(f"training failed: {result.reason}")
            return
        found = list(result.defects) or _defects(self._on_condition())
        if found and not self._confirmed:
            self._refuse(f"accepting could hide a real fault for good. {' '.join(found)}", True)
            return
        try:
            version = store.bundles.add(result.bundle)
            words = f"Accepted as normal, in model {version}. A rollback undoes it."
            life = store.life.proved().installed(version, store.life.current.settings, Trial())
            cause = Cause("accepted", "this running was accepted as normal", order.by, order.id)
            self._order = None
            self._changes.move_to(
                life, cause, order.became("done", words), ends=lambda alarm: alarm.is_condition
            )
        except OSError as error:
            self._order = order
            self._refuse(f"the device's disk: {error.strerror}")
            return
        self._unusual.wanted = False

    def _refuse(self, why: str, as_warning: bool = False) -> None:
        if order := self._order:
            self._order, self._unusual.wanted = None, False
            self._training.cancel()
            refused = order.became("refused", why)
            self._changes.tell_order(replace(refused, needs_confirmation=as_warning))

    def _on_condition(self) -> list[Alarm]:
        return [alarm for alarm in self._alarms.active if alarm.is_condition]


def _worst(alarms: list[Alarm]) -> int:
    return max((alarm.event.level for alarm in alarms), default=0)


def _is_unusual(reading: Reading | None, level: int) -> bool:
    """An alarm outlasts its cause. An `info` may come of running that is past no limit."""
    if reading is None or reading.state not in ("running", "unseen"):
        return False
    return reading.anomalous or reading.state == "unseen" or level == 1


def _defects(alarms: list[Alarm]) -> list[str]:
    named = (alarm for alarm in alarms if alarm.event.evidence.get("fault"))
    return [
        f"The alarm names a defect or a harmful change: {alarm.event.message}" for alarm in named
    ]
