"""One machine's scoring thread: its pipeline, and the changes of model beneath it."""

import hashlib
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gearwarden.agent.config import DEFAULT_BASELINE_HOURS, MonitorConfig
from gearwarden.agent.context import Context, ask
from gearwarden.agent.host.files import Archive, folder_name
from gearwarden.agent.lifecycle.learner import Learner
from gearwarden.agent.lifecycle.model_store import ModelStore
from gearwarden.agent.monitoring.acquisition import Acquisition, Item, Piece
from gearwarden.agent.monitoring.reading_log import ReadingLog
from gearwarden.agent.protocol.commands import MAX_BASELINE_HOURS, Transfer, new_token
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import SILENCE, Notice
from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.file import decode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.events import Condition, Event, Kind, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.spectra import Spectra
from gearwarden.models.warm_up import warm_up

log = logging.getLogger(__name__)

IDLE_SECONDS = 2.0
STAND_IN_SAMPLES = 4096
TRIAL_WINDOWS = 10
CRASHES_BEFORE_RETURN = 3
RECOVERY_WINDOWS = 60  # judged without trouble before a crash or an overload counts as over

T = TypeVar("T")


class Monitor:
    """Other threads may use `ask`, `capture`, `check`, `archive` and the heartbeat."""

    def __init__(self, machine: Machine, config: MonitorConfig, context: Context) -> None:
        self.name = machine.name
        self.folder = Path(context.config.state_dir, "machines", folder_name(machine.name))
        self._machine, self._config, self._context = machine, config, context
        self.keeper = ModelStore(machine, config.model, self.folder / "models", context.ledger)
        trained_rate = self.keeper.model.sample_rate if self.keeper.model else None
        self._rate = machine.sample_rate or trained_rate if machine.kind == "waveform" else None
        self._acquisition = Acquisition(replace(machine, sample_rate=self._rate), config.source)
        self.journal = ReadingLog(machine, config, self.folder, context, self._facts, self._spectra)
        self._learner = Learner(
            machine, Path(config.machine), self.folder / "baseline", context, self._trained
        )
        self._alarms = {e.alarm: e for e in context.reporter.active(self.name, outside=False)}
        self._pipeline: Pipeline | None = None
        self._carried: Float64s | None = None  # the last pipeline's unfinished window
        self._streaming = self._connected = self._running = self._stopping = False
        self._misfit: str | None = None
        self._good_windows = self._trial_windows = self._crashes = self._dropped = 0
        self._beat = time.monotonic()
        self._thread = threading.Thread(target=self._work, name=f"score {self.name}", daemon=True)

    @property
    def heartbeat(self) -> float:
        """When the slower of its two threads last showed life."""
        return min(self._beat, self._acquisition.supervisor.heartbeat)

    def warm_up(self) -> None:
        model = self.keeper.model
        self._rehearse(model, model.sample_rate if model else self._rate)

    def start(self) -> None:
        self._beat = self._acquisition.supervisor.heartbeat = time.monotonic()
        self._acquisition.put(self._begin)
        self._thread.start()
        self._acquisition.start()

    def stop(self) -> None:
        self._acquisition.stop(then=self._end)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def ask(self, work: Callable[[], T]) -> Future[T]:
        return ask(self._acquisition.put, work)

    def capture(self) -> Future[Path]:
        saved: Future[Path] = Future()
        self._acquisition.put(partial(self.journal.capture_now, saved))
        return saved

    def archive(self, collection: str) -> Archive:
        journal = self.journal
        by_name = {"captures": journal.captures, "trends": journal.trends.archive}
        return by_name.get(collection, self._learner.snapshots)

    def check(self, bundle: bytes) -> Model:
        """The model, if it passes its test vectors and fits the sensors; else InputError."""
        model = decode_bundle(bundle, "the new model")
        self._rehearse(model, self._rate or model.sample_rate)
        return model

    def install(self, bundle: bytes, model: Model, transfer: Transfer | None = None) -> None:
        self.journal.start_afresh()
        self.keeper.install(bundle, model, transfer)
        self._model_changed()

    def roll_back(self) -> str:
        self.journal.start_afresh()
        self.keeper.roll_back()
        self._model_changed()
        return f"Model {self.keeper.version} is in use again."

    def rebaseline(self, hours: float | None) -> str:
        hours = hours or self._config.baseline_hours or DEFAULT_BASELINE_HOURS
        self.journal.start_afresh()
        self._learner.forget()
        self.keeper.start_baseline(hours, must_last=True)
        self.keeper.trouble = None
        self._withdraw("a new baseline is being learned", lambda event: event.kind != "sensor")
        self._context.post(partial(self._context.reporter.unshelve_machine_alarms, self.name))
        self._model_changed()
        return f"Learning a new baseline over {hours:g} h of running."

    def _rehearse(self, model: Model | None, rate: float | None) -> None:
        if rate is None and self._machine.kind == "waveform":  # only the sensor will tell it
            rate = STAND_IN_SAMPLES / self._machine.window_seconds()
        warm_up(self._machine, model, rate)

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
                    self._pipeline = None

    def _handle(self, item: Item | None) -> None:
        match item:
            case Piece():
                self._score(item)
            case StreamInfo():
                self._rate, self._streaming = item.sample_rate, True
                self._pipeline = self._carried = None
                self.journal.begin_stream(item.sample_rate)
                self._model_changed()
            case Notice():
                self._relay(item)
            case None:
                if self._rate:
                    self.journal.pause()
            case _:
                item()

    def _begin(self) -> None:
        machine, ledger = self._machine, self._context.ledger
        sensors = hashlib.sha256(msgspec.json.encode((machine.channels, machine.alarm))).hexdigest()
        if self.keeper.entry.sensors not in (None, sensors):
            # Nothing might ever judge them again. Those that still hold are raised anew.
            self._withdraw("the machine file has changed", lambda _: True)
        if self.keeper.given_up:  # or a pipeline with no model would say that their cause is gone
            self._withdraw("the agent file names no model now", lambda e: e.kind == "machine")
        entry, hours = self.keeper.entry, self._config.baseline_hours
        if entry.baseline_hours and entry.configured_hours != hours:
            ledger.change(self.name, baseline_hours=hours or None)
        ledger.change(self.name, sensors=sensors, configured_hours=hours)
        self._model_changed()

    def _end(self) -> None:
        self._stopping = True
        self.journal.pause()
        self.journal.tell_trend()
        self._connected = False
        self.journal.tell_state()
        self._context.ledger.stopped_cleanly(self.name)

    def _score(self, piece: Piece) -> None:
        self._connected = True
        self.journal.add(piece)
        self._watch_losses()
        pipeline = self._pipeline or self._build()
        readings = []
        if self._carried is not None:  # fed only now, so that a failure counts against the model
            began = piece.time - len(self._carried) / (self._rate or 1)
            readings, self._carried = pipeline.feed(self._carried, began), None
        for reading in readings + pipeline.feed(piece.samples, piece.time, piece.gap):
            self._note(reading)
        pipeline.catch_up()
        if self.keeper.on_trial and self._trial_windows >= TRIAL_WINDOWS:
            self.keeper.confirm()
            self._tell_transfer()
        if self._learner.progress is not None:
            # A machine or a sensor that is in alarm is not one to learn from.
            sound = all(event.severity == "info" for event in self._alarms.values())
            if self._learner.add(piece, self._running and sound):
                self.journal.tell_state()

    def _note(self, reading: Reading) -> None:
        self._remember(reading.events)
        self.journal.note(reading)
        self._running = reading.state not in ("stopped", "settling")
        if self.keeper.on_trial and any(map(math.isnan, reading.scores.values())):
            raise ArithmeticError("a score is not a number")
        self._trial_windows += 1
        self._good_windows += 1
        if self._good_windows == RECOVERY_WINDOWS:
            self._crashes = 0
            self._report("agent.crash", None)
            self._report("agent.overload", None)

    def _watch_losses(self) -> None:
        dropped = self._acquisition.dropped_samples
        if dropped > self._dropped:
            self._dropped, self._good_windows = dropped, 0
            words = "Samples arrive faster than this computer scores them, and some were dropped."
            self._report("agent.overload", Condition("warning", words, {"dropped": dropped}))

    def _relay(self, notice: Notice) -> None:
        alarm, condition = f"source.{notice.alarm}", None
        if notice.severity:
            evidence = self.journal.with_capture(alarm, notice.evidence)
            condition = Condition(notice.severity, notice.message, evidence)
        self._report(alarm, condition, "sensor")
        if notice.alarm == SILENCE:
            self._connected = condition is None
            self.journal.pause()
            self.journal.tell_state()

    def _recover(self, error: Exception) -> None:
        """The pipeline's state is suspect, so another takes over from the last events told."""
        self._pipeline, self._carried, self._good_windows = None, None, 0
        self._crashes += 1
        if self._crashes <= CRASHES_BEFORE_RETURN:
            log.error("%s: scoring failed", self.name, exc_info=error)
        keeper = self.keeper
        hopeless = self._crashes == CRASHES_BEFORE_RETURN and keeper.model and keeper.entry.previous
        if keeper.on_trial or hopeless:
            self.journal.start_afresh()
            keeper.step_back(repr(error))
            self._model_changed()
        elif self._crashes <= CRASHES_BEFORE_RETURN:
            words = f"Scoring failed and was started again: {error!r}. The log has the details."
            self._report("agent.crash", Condition("warning", words))

    def _model_changed(self) -> None:
        keeper = self.keeper
        wanted = self._config.baseline_hours and not self._config.model
        if wanted and not (keeper.entry.current or keeper.entry.baseline_hours):
            self._start_baseline(self._config.baseline_hours)
        self._learner.cancel()
        self._misfit = None
        self._trial_windows = 0
        if self._streaming:
            self._build()
            if hours := keeper.entry.baseline_hours:
                self._learner.gather(self._rate, hours)
        trouble = self._misfit or keeper.trouble
        if trouble or self._streaming:
            self._report("agent.model", Condition("warning", trouble) if trouble else None)
        if keeper.model:
            self._report("agent.baseline", None)
        self._describe()
        self.journal.tell_state()
        self._tell_transfer()

    def _build(self) -> Pipeline:
        """A new pipeline, which takes over the alarms and the unfinished window."""
        model, earlier = self.keeper.model, self._pipeline
        if model:
            try:
                model.fitted_to(self._machine, self._rate)
            except InputError as error:
                model = None
                self._misfit = f"{error}. Only sensors and absolute limits are checked."
        # A pipeline that has lost its model would clear what only the model can see.
        blind = not model and (self._misfit or self.keeper.trouble)
        alarms = [e for e in self._alarms.values() if not (blind and e.kind == "machine")]
        pipeline = Pipeline(self._machine, model, self._rate, origin=new_token(), alarms=alarms)
        self._pipeline = pipeline
        judged = model.machine if model else self._machine
        self._acquisition.supervisor.window = judged.window_seconds()
        if earlier and self._carried is None:
            self._carried = earlier.pending()
        return pipeline

    def _start_baseline(self, hours: float) -> None:
        with suppress(OSError):
            self._learner.forget()
        self.keeper.start_baseline(hours)

    def _trained(self, training: Future[bytes]) -> None:
        """On the trainer's thread, where the checks hold up no scoring."""

        def check() -> tuple[bytes, Model]:
            return training.result(), self.check(training.result())

        def finish() -> None:
            if self._learner.awaits(training):  # else another model or baseline came meanwhile
                try:
                    self.install(*checked.result())
                except Exception as error:
                    self._training_failed(error)

        checked = ask(lambda task: task(), check)
        self._acquisition.put(finish)

    def _training_failed(self, error: Exception) -> None:
        hours = min(2 * (self.keeper.entry.baseline_hours or 0), MAX_BASELINE_HOURS)
        words = f"Training on the baseline failed: {error}. Gathering another, over {hours:g} h."
        self._report("agent.baseline", Condition("warning", words))
        self._start_baseline(hours)
        self._model_changed()

    def _withdraw(self, cause: str, which: Callable[[Event], bool]) -> None:
        clears = [
            replace(
                event,
                id="",
                event="clear",
                time=None,
                message=f"The {event.alarm} alarm is withdrawn: {cause}.",
                evidence={"raised_by": event.id},
            )
            for event in filter(which, self._alarms.values())
        ]
        self._remember(clears)
        self.journal.tell_events(clears)

    def _remember(self, events: list[Event]) -> None:
        for event in events:
            if event.event == "clear":
                self._alarms.pop(event.alarm, None)
            else:
                self._alarms[event.alarm] = event

    def _report(self, alarm: str, condition: Condition | None, kind: Kind = "system") -> None:
        context = self._context
        context.post(partial(context.reporter.report, self.name, alarm, condition, kind))

    def _describe(self) -> None:
        fields: dict[str, Any] = {"definition": self._machine, "sample_rate": self._rate}
        if (model := self.keeper.model) and not self._misfit:
            fields.update(
                model=self.keeper.version,
                limits=model.limits(),
                baseline_spectra=model.baseline_spectra,
                summary=model.summary,
            )
        self._context.post(partial(self._context.reporter.describe, self.name, fields))

    def _tell_transfer(self) -> None:
        if transfer := self.keeper.entry.transfer:
            self._context.post(partial(self._context.reporter.transfer, self.name, transfer))

    def _facts(self) -> dict[str, Any]:
        counters, entry = self._acquisition.supervisor.counters, self.keeper.entry
        return {
            "connected": self._connected,
            "model": None if self._misfit else self.keeper.version,
            "previous_model": entry.previous,
            "baseline_progress": self._learner.progress,
            "samples": counters.samples,
            "lost_samples": self._acquisition.lost_samples,
            "gaps": counters.gaps,
        }

    def _spectra(self) -> Spectra | None:
        return self._pipeline.spectra() if self._pipeline else None
