"""One machine's scoring thread. It hands each block to its parts, and survives their faults."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.context import Context, ask
from gearwarden.agent.delivery.dispatcher import UNNUMBERED
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.agent.host.daily_writes import DailyWrites
from gearwarden.agent.host.files import Archive
from gearwarden.agent.lifecycle.accepting import Accepting
from gearwarden.agent.lifecycle.baselines import Baselines
from gearwarden.agent.lifecycle.changes import Changes, differences, held_for
from gearwarden.agent.lifecycle.model_store import UNWATCHED, ModelStore
from gearwarden.agent.lifecycle.roster import machine_folder
from gearwarden.agent.lifecycle.snapshots import Snapshots
from gearwarden.agent.lifecycle.training_run import TrainingRun
from gearwarden.agent.lifecycle.unusual_running import UnusualRunning
from gearwarden.agent.monitoring.acquisition import Acquisition, Item
from gearwarden.agent.monitoring.alarm_link import AlarmLink
from gearwarden.agent.monitoring.reading_log import ReadingLog
from gearwarden.agent.monitoring.scoring import Scoring, rehearse
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.commands import Collection
from gearwarden.agent.protocol.messages import MachineReport, State
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import SILENCE, Notice
from gearwarden.models.events import Condition, Reading
from gearwarden.models.machine.description import Machine

log = logging.getLogger(__name__)

IDLE_SECONDS = 2.0
TRIAL_WINDOWS = 10
CRASHES_BEFORE_RETURN = 3
RECOVERY_WINDOWS = 60  # judged without trouble before a crash or an overload counts as over

T = TypeVar("T")


class Monitor:
    """Other threads reach its parts through `ask`, and may use `archive` and the heartbeat."""

    def __init__(self, machine: Machine, config: MonitorConfig, context: Context) -> None:
        self.name, self._context = machine.name, context
        self.folder = folder = machine_folder(context.config, machine.name)
        self.store = store = ModelStore(machine, config, folder / "models", context.registry)
        trained_rate = store.model.sample_rate if store.model else None
        rate = machine.sample_rate or trained_rate if machine.kind == "waveform" else None
        sensors = replace(machine, sample_rate=rate)
        self._acquisition = Acquisition(sensors, config.source, config.slow_sources)
        self._alarms = alarms = AlarmLink(self.name, context)
        self._scoring = Scoring(alarms)
        self.readings = ReadingLog(machine, config, folder, context, self._state, self._scoring)
        self.changes = changes = Changes(store, context, alarms, self._setup_changed)
        changes.rate = rate
        training = partial(TrainingRun, changes, context.trainer, self._acquisition.put)
        writes = DailyWrites(folder / "written.json", context.chores)
        snapshots = Snapshots(folder / "baseline", context.chores, writes)
        self.baselines = Baselines(changes, config, alarms, snapshots, training())
        kept = Snapshots(folder / "unusual", context.chores, writes)
        self._unusual = unusual = UnusualRunning(kept)
        self.accepting = Accepting(changes, self.baselines, alarms, unusual, training())
        self._streaming = self._connected = self._stopping = False
        self._good_windows = self._crashes = self._dropped = 0
        self._beat = time.monotonic()
        self._thread = threading.Thread(target=self._work, name=f"score {self.name}", daemon=True)
        self._follow_edits()
        changes.tell_fates()

    @property
    def heartbeat(self) -> float:
        """When the slower of its two threads last showed life."""
        return min(self._beat, self._acquisition.supervisor.heartbeat)

    def warm_up(self) -> None:
        model = self.store.model
        rehearse(self.store.machine, model, None if model else self.changes.rate)

    def start(self) -> None:
        self._beat = self._acquisition.supervisor.heartbeat = time.monotonic()
        self._acquisition.put(self._setup_changed)
        self._thread.start()
        self._acquisition.start()

    def stop(self) -> None:
        self._acquisition.stop(then=self._end)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def ask(self, work: Callable[[], T]) -> Future[T]:
        return ask(self._acquisition.put, work)

    def archive(self, collection: Collection) -> Archive:
        return {
            "baseline": self.baselines.snapshots.archive,
            "captures": self.readings.captures,
            "trends": self.readings.trends.archive,
        }[collection]

    def write_anew(self) -> None:
        """After the state folder was deleted."""
        self.baselines.snapshots.recount()
        self._unusual.snapshots.recount()
        self.store.bundles.write_anew()

    def _work(self) -> None:
        while not self._stopping:
            item = self._acquisition.get(IDLE_SECONDS)
            self._beat = time.monotonic()
            try:
                self._handle(item)
            except Exception as error:
                try:
                    self._recover(error)
                except Exception:
                    log.exception("%s: recovery failed; trying again at the next block", self.name)
                    self._scoring.discard()

    def _handle(self, item: Item | None) -> None:
        match item:
            case TimedBlock():
                self._score(item)
            case StreamInfo():
                self.changes.rate, self._streaming = item.sample_rate, True
                self._scoring.discard()
                self.readings.begin_stream(item.sample_rate)
                self._setup_changed()
            case Notice():
                self._relay(item)
            case None:
                if self.changes.rate:
                    self.readings.pause()
            case _:
                item()

    def _follow_edits(self) -> None:
        """What a person changed in the gateway's files, while the agent was not running."""
        store, alarms = self.store, self._alarms
        if not store.edited:
            return
        if store.edited.ending == "model_changed" and store.life.stage == "idle":
            self.baselines.follow_setup(streaming=False)
            store.move_to(held_for(alarms.active, store.life))
            alarms.end(lambda alarm: alarm.learned, store.edited)
        self.changes.unsettle(store.edited, new_model=store.edited.ending == "model_changed")
        if store.displaced:
            words = (
                f"The machine file of {self.name} was edited on the gateway, and replaces settings "
                f"that {store.displaced} had pushed."
            )
            notices = self._context.reporter.notices
            self._context.post(partial(notices.give, "agent.settings", Condition("info", words)))

    def _end(self) -> None:
        self._stopping = True
        self.readings.pause()
        self.readings.tell_trend()
        self._connected = False
        self.readings.tell_state()
        self._context.registry.stopped_cleanly(self.name)

    def _score(self, block: TimedBlock) -> None:
        self._connected = True
        self.readings.add(block)
        self._watch_losses()
        if not self._scoring.ready:
            self._build()
        readings = self._scoring.feed(block)
        for reading in readings:
            self._note(reading)
        self._scoring.catch_up()
        if self.store.life.trial and self._scoring.windows >= TRIAL_WINDOWS:
            self.changes.prove()
            self.readings.tell_state()
        self.baselines.add(block, self.readings.latest)
        self.accepting.add(block, readings, self.readings.latest)
        if readings and (learning := self.baselines.learning(self.readings.latest)):
            self.readings.note_learning(learning)

    def _note(self, reading: Reading) -> None:
        self.readings.note(reading, self._alarms)
        if self.store.life.trial and any(map(math.isnan, reading.scores.values())):
            raise ArithmeticError("a score is not a number")
        self._good_windows += 1
        if self._good_windows == RECOVERY_WINDOWS:
            self._crashes = 0
            self._alarms.report("agent.crash", None)
            self._alarms.report("agent.overload", None)

    def _watch_losses(self) -> None:
        dropped = self._acquisition.dropped_samples
        if dropped > self._dropped:
            self._dropped, self._good_windows = dropped, 0
            words = "Samples arrive faster than this computer scores them, and some were dropped."
            self._alarms.report("agent.overload", Condition("warning", words, {"dropped": dropped}))

    def _relay(self, notice: Notice) -> None:
        alarm, condition = f"source.{notice.alarm}", None
        if notice.severity:
            evidence = self.readings.with_capture(alarm, notice.evidence)
            condition = Condition(notice.severity, notice.message, evidence)
        self._alarms.report(alarm, condition, "sensor")
        if notice.alarm == SILENCE:
            self._connected = condition is None
            self.readings.pause()
            self.readings.tell_state()

    def _recover(self, error: Exception) -> None:
        """The pipeline's state is suspect, so another takes over from the last events told."""
        self._scoring.discard()
        self._good_windows = 0
        self._crashes += 1
        if self._crashes <= CRASHES_BEFORE_RETURN:
            log.error("%s: scoring failed", self.name, exc_info=error)
        life = self.store.life
        has_other = life.previous and life.previous.model not in (None, life.current.model)
        hopeless = self._crashes == CRASHES_BEFORE_RETURN and self.store.model and has_other
        if life.trial or hopeless:
            self.changes.give_up(error)
        elif self._crashes <= CRASHES_BEFORE_RETURN:
            words = f"Scoring failed and was started again: {error!r}. The log has the details."
            self._alarms.report("agent.crash", Condition("warning", words))

    def _setup_changed(self) -> None:
        self.readings.start_afresh()
        self.baselines.follow_setup(self._streaming)
        self.accepting.follow_setup()
        self._end_orphans()
        if self._streaming:
            self._build()
        misfit = self._scoring.misfit
        trouble = f"{misfit}. {UNWATCHED}" if misfit else self.store.trouble
        if trouble or self._streaming:
            condition = Condition("warning", trouble) if trouble else None
            self._alarms.report("agent.model", condition, reword=True)
        if self._streaming:
            unapplied = self._scoring.unapplied
            condition = Condition("warning", unapplied) if unapplied else None
            self._alarms.report("agent.limit", condition, reword=True)
        self._context.post(partial(self._context.reporter.describe, self._describe()))
        self.readings.tell_state()

    def _end_orphans(self) -> None:
        """Nothing would ever judge the alarm of a channel, a source or a scorer that is gone."""
        machine = self.store.machine
        own = (
            *(f"sensor.{channel.name}" for channel in machine.channels),
            *(f"source.{alarm}" for alarm in sorted(self._acquisition.alarms)),
            *machine.alarm.scorers,
        )
        if gone := set(self.store.entry.own_alarms) - set(own):
            cause = Cause("settings_changed", "what it watched is no longer in the settings")
            self._alarms.end(lambda alarm: alarm.name in gone, cause, unshelve=True)
            self._alarms.now()  # stored, before the names are forgotten
        self.store.note(own_alarms=own)

    def _build(self) -> None:
        store = self.store
        self._scoring.build(store.machine, store.model, self.changes.rate, self.baselines.plan)
        self._acquisition.supervisor.window = self._scoring.window_seconds
        self.readings.model = None if self._scoring.misfit else store.version

    def _describe(self) -> MachineReport:
        store = self.store
        report = MachineReport(
            **UNNUMBERED,
            machine=self.name,
            definition=store.machine,
            sample_rate=self.changes.rate,
            settings_from=store.life.current.settings.by,
            baseline_hours=self.baselines.default_hours,
        )
        if not (model := store.model) or self._scoring.misfit:
            return report
        return replace(
            report,
            model=store.version,
            limits=model.limits(),
            summary=model.summary,
            ranges=model.telemetry.channel_ranges(model.machine) if model.telemetry else {},
            trained_on=model.machine.name,
            differences=differences(store.machine, model),
        )

    def _state(self) -> State:
        """As far as no reading tells it."""
        counters, life = self._acquisition.supervisor.counters, self.store.life
        latest = self.readings.latest if self._connected else None
        learning = self.baselines.learning(latest)
        rollback_to = life.previous.in_words() if life.previous else ""
        if life.previous and life.previous.settings != life.current.settings:
            rollback_to += ", with the earlier settings"
        return State(
            **UNNUMBERED,
            machine=self.name,
            state="unknown",
            connected=self._connected,
            model=None if self._scoring.misfit else self.store.version,
            previous_model=life.previous.model if life.previous else None,
            baseline_progress=learning.progress if learning and self._streaming else None,
            samples=counters.samples,
            lost_samples=self._acquisition.lost_samples,
            gaps=counters.gaps,
            learning=learning or self.accepting.learning(latest),
            on_trial=life.stage == "trial",
            judged_windows=self._scoring.judged_windows,
            setup=self.store.token,
            rollback_to=rollback_to,
        )
