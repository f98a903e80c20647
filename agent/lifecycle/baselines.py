"""Learning a baseline on the gateway: at commissioning, after a repair, or for one sensor.

Nothing that shows a fault is learned without a person's word. An alarm pauses the gathering, one
on the machine's condition also voids what was gathered, and a model that has taken a defect for
normal is not put in use.
"""

from functools import partial

from msgspec.structs import replace

from gearwarden.agent.config import DEFAULT_BASELINE_HOURS, MonitorConfig
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.agent.lifecycle.changes import Changes
from gearwarden.agent.lifecycle.learner import Learner, objections, why_paused
from gearwarden.agent.lifecycle.life import Plan
from gearwarden.agent.lifecycle.model_store import UNWATCHED
from gearwarden.agent.lifecycle.snapshots import Snapshots
from gearwarden.agent.lifecycle.trainer import NotTrained, TrainingResult
from gearwarden.agent.lifecycle.training_run import TrainingRun
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.commands import (
    MAX_BASELINE_HOURS,
    Rebaseline,
    Refusal,
    Unconfirmed,
    new_token,
)
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import Learning
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Reading

ALARM = "agent.baseline"


class Baselines:
    """For the machine's scoring thread."""

    def __init__(
        self,
        changes: Changes,
        config: MonitorConfig,
        alarms: AlarmLink,
        snapshots: Snapshots,
        training: TrainingRun,
    ) -> None:
        self.snapshots = snapshots
        self.default_hours = config.baseline_hours or DEFAULT_BASELINE_HOURS
        self._changes, self._store, self._alarms = changes, changes.store, alarms
        self._training = training
        self._commissions = bool(config.baseline_hours and not config.model)
        self._learner: Learner | None = None
        self._cleared_for = ""

    @property
    def plan(self) -> Plan | None:
        return self._store.life.current.plan

    def follow_setup(self, streaming: bool) -> None:
        """After any change of model, settings or stream."""
        store, self._learner = self._store, None
        self._training.cancel()
        if self._commissions and store.life.stage == "idle":
            plan = Plan(id=new_token(), purpose="commissioning", hours=self.default_hours)
            trouble = store.trouble
            store.move_to(store.life.learning(plan))
            store.trouble = trouble
        plan_now = self.plan
        if plan_now and plan_now.id not in (store.entry.snapshots_of, self._cleared_for):
            self._cleared_for = plan_now.id
            self.snapshots.clear(then=partial(store.note, snapshots_of=plan_now.id))
        if plan_now and streaming:
            rate = self._changes.rate
            self._learner = Learner(store.machine, rate, plan_now.hours, self.snapshots)
        if plan_now and plan_now.hold:
            self._alarms.report(ALARM, Condition("warning", plan_now.hold), reword=True)
        elif not plan_now:
            self._alarms.report(ALARM, None)

    def add(self, block: TimedBlock, reading: Reading | None) -> None:
        plan, learner = self.plan, self._learner
        if not (plan and learner):
            return
        alarms = self._alarms.active
        if self.snapshots.count and any(a.is_condition for a in objections(plan, alarms)):
            self._training.cancel()
            self.snapshots.clear()  # the fault was there before it was proven
        usable = not why_paused(plan, alarms, reading)
        learner.add(block, usable)
        if usable and learner.complete and not self._training.running:
            self._training.start(self.snapshots, self._trained, plan.channels)

    def learning(self, reading: Reading | None) -> Learning | None:
        if not (plan := self.plan):
            return None
        paused = "" if self._training.running else why_paused(plan, self._alarms.active, reading)
        unwatched = UNWATCHED
        if plan.channels:
            unwatched = f"On {', '.join(plan.channels)}, only the sensor and limits are checked."
        return Learning(
            purpose=plan.purpose,
            progress=self._learner.progress if self._learner else 0.0,
            hours=plan.hours,
            unwatched=unwatched,
            paused=paused,
            channels=plan.channels,
        )

    def start(self, action: Rebaseline, order: OrderRecord) -> OrderRecord:
        store, channels, earlier = self._store, tuple(dict.fromkeys(action.channels)), self.plan
        machine = store.machine
        waveforms = machine.indices("waveform") if machine.kind == "waveform" else []
        names = [machine.channels[index].name for index in waveforms]
        if unknown := [name for name in channels if name not in names]:
            raise Refusal(
                f"{unknown[0]!r} cannot be relearned alone; only waveform channels can "
                f"({', '.join(names) or 'it has none'})"
            )
        if channels and not (store.model and store.version == store.life.current.model):
            raise Refusal("there is no model in which to relearn a sensor")
        if earlier and self.snapshots.count and not (action.confirmed or earlier.hold):
            done = f"{self._learner.progress:.0%}" if self._learner else "partly"
            raise Unconfirmed(f"the learning under way is {done} done, and would be discarded")
        if channels and earlier:  # those are still not as the model knows them
            channels = tuple(dict.fromkeys([*earlier.channels, *channels]))
        hours = action.hours or self.default_hours
        plan = Plan(id=new_token(), purpose="baseline", hours=hours)
        words = f"Learning a new baseline over {hours:g} h of running. {UNWATCHED}"
        cause = Cause("new_baseline", "a new baseline is being learned", order.by, order.id)
        if channels:
            plan, listed = replace(plan, purpose="sensors", channels=channels), ", ".join(channels)
            words = f"Relearning {listed} over {hours:g} h of running. The others go on watching."
            cause = replace(cause, words=f"{listed} is being relearned")
        order = order.became("done", words)
        self._changes.move_to(
            store.life.learning(plan),
            cause,
            order,
            ends=lambda alarm: (
                (alarm.is_condition or alarm.learned or bool(channels and alarm.is_sensor))
                and (not channels or alarm.event.evidence.get("channel") in channels)
            ),
        )
        self._alarms.end(lambda alarm: alarm.name == ALARM, cause)
        return order

    def hold(self, why: str) -> None:
        self._changes.move_to(self._store.life.held(why), None)

    def accept(self, level: int, order: OrderRecord) -> OrderRecord:
        """A person says that the machine is to be learned as it is."""
        assert self.plan
        level = max(level, SEVERITY_LEVEL["warning"], self.plan.accepted_level)
        plan = replace(self.plan, hold="", accepted_level=level, accepted_by=order.by)
        words = "The machine is learned as it is. Its alarm ends when the baseline is complete."
        order = order.became("done", words)
        self._changes.move_to(self._store.life.replanned(plan), None, order)
        cause = Cause("accepted", "the machine is learned as it is", order.by, order.id)
        self._alarms.end(lambda alarm: alarm.name == ALARM, cause)
        return order

    def _trained(self, result: TrainingResult) -> None:
        plan, store = self.plan, self._store
        assert plan
        if isinstance(result, NotTrained):
            self._failed(plan, result.reason)
        elif result.defects and not plan.accepted_level:
            self.hold(f"The baseline was not put in use. {' '.join(result.defects)}")
        else:
            try:
                life = store.life.learned(store.bundles.add(result.bundle))
            except OSError as error:
                self._failed(plan, f"the disk: {error.strerror}")
                return
            cause = Cause("model_changed", "it does not hold under the new baseline")
            if plan.accepted_level:
                cause = Cause("accepted", "it was accepted as normal", plan.accepted_by)
            self._changes.move_to(
                life, cause, ends=lambda a: a.is_condition and a.event.level <= plan.accepted_level
            )

    def _failed(self, plan: Plan, reason: str) -> None:
        hours = min(2 * plan.hours, MAX_BASELINE_HOURS)
        words = f"Training on the baseline failed: {reason}. Gathering another, over {hours:g} h."
        self._alarms.report(ALARM, Condition("warning", words))
        longer = replace(plan, id=new_token(), hours=hours)
        self._changes.move_to(self._store.life.replanned(longer), None)
