"""From one window of a waveform machine to its evidence, and so to its reading and alarms."""

import math
from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.current.judge import MotorEvidence, MotorJudge
from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.decision.decide import DIAGNOSIS_RULES, Decision
from gearwarden.models.decision.evidence import Evidence, Rise
from gearwarden.models.decision.judge import AlarmJudge, observe_sensors
from gearwarden.models.decision.policy import Policy
from gearwarden.models.decision.prognosis import Prognoser
from gearwarden.models.decision.wording import word_alarm
from gearwarden.models.events import Condition, Prognosis, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.features import Measurement, Measurer
from gearwarden.models.measure.steps import Step, Stepper
from gearwarden.models.measure.trended import TrendMeter, diagnosis_values
from gearwarden.models.measure.windows import Window
from gearwarden.models.scorers.novelty import NoveltyScorer
from gearwarden.models.state.operation import Operation
from gearwarden.models.state.sensors import SensorWatch
from gearwarden.models.state.tracker import Situation, StateTracker
from gearwarden.models.vibration import wording
from gearwarden.models.vibration.investigation import Investigator
from gearwarden.models.vibration.protection import WaveformLimits
from gearwarden.models.vibration.rise import RiseMeter

ALARM = "vibration"
_MOST_STEP_WEIGHT = 2.5  # of a long window
_CHANGE_VOTES = 2


class WaveformJudge:
    def __init__(
        self,
        machine: Machine,
        model: Model | None,
        rate: float,
        book: AlarmBook,
        policy: Policy,
        relearning: Collection[str] = (),
    ) -> None:
        self.measurer = measurer = Measurer(machine, rate, model.measured_as() if model else None)
        self._baseline = baseline = model.baseline if model else None
        self._book, self._policy, self._relearning = book, policy, relearning
        self._limits = model.limits() if model else {}
        self._stepper = Stepper(measurer.plan)
        self._sensors = SensorWatch(measurer, baseline, relearning)
        self._tracker = StateTracker(measurer, baseline)
        self._motor = MotorJudge.of(
            measurer, model.current if model else None, baseline, relearning
        )
        self._currents = MotorEvidence()
        self._protection = WaveformLimits(measurer)
        self._rise = RiseMeter(measurer)
        self._investigator = Investigator(measurer, baseline)
        self._novelty = NoveltyScorer(model.novelty) if model and model.novelty else None
        self._lstm = model.lstm.start(machine) if model and model.lstm else None
        self._alarm = AlarmJudge(ALARM, policy.vibration, policy, book, self._word)
        self._wording = wording.RiseWording(measurer)
        self._trends = TrendMeter(machine, measurer.plan)
        self._prognoser = Prognoser()
        self._step_weight = min(max(1.0, machine.window_seconds()), _MOST_STEP_WEIGHT)
        self._risen = self._rise_diagnosed = False
        self._settled_for = 0
        self._seconds = 0.0  # since the last step
        # What the last step showed, which holds for the short windows until the next.
        self._situation = Situation(Operation("unknown", reason="Nothing has been measured yet."))
        self._step: Step | None = None
        self._decision = Decision()
        self._sensor_trouble = ""
        self._prognosis: Prognosis | None = None
        self._scores: dict[str, float] = {}
        self._diagnosed_values: dict[str, float] = {}
        self.last: Measurement | None = None

    @property
    def operation(self) -> Operation:
        return self._situation.operation

    def begin_recording(self) -> None:
        self._sensors.replay.forget()

    def catch_up(self) -> None:
        if self._investigator.catch_up():
            self._rise_diagnosed |= self._risen and self._investigator.is_current
            latest = self._investigator.latest
            self._diagnosed_values = diagnosis_values(self.measurer.machine, latest)

    def judge(self, window: Window, reading: Reading, seconds: float) -> bool:
        """Fill in the reading, `seconds` after the last; True if the window completed a step."""
        self._seconds += seconds
        self.catch_up()
        self.last = measurement = self.measurer.measure(window)
        if self._motor:
            self._motor.add(window, measurement)
        self._protection.add(window)
        if self._baseline:  # without one nothing is called healthy, and a test tone may repeat
            self._sensors.replay.add(measurement)
        if step := self._stepper.add(measurement):
            self._step = step
            clipped = self._sensors.screen(step)
            self._situation = self._locate(step)
            unsound = self._check_sensors(step, clipped)
            self._investigator.ignored = [c.name in unsound for c in self.measurer.channels]
            if self._motor:
                step.alive[self._motor.rows] = False  # their bands follow the load, not damage
        self._scores = self._score(measurement)
        if step:
            self._decide(step, clipped, unsound)
        self._investigate(window, measurement, seconds)
        self._fill(reading, measurement)
        return step is not None

    def _locate(self, step: Step) -> Situation:
        if (motor := self._motor) is None:
            return self._tracker.update(step)
        situation = motor.update(step, None if motor.alone else self._tracker.update(step))
        self._currents = motor.evidence
        return situation

    def _check_sensors(self, step: Step, clipped: Float64s) -> set[str]:
        checks = self._sensors.check(step, clipped, self._situation)
        if self._motor:
            checks = self._motor.amend(checks)
        observe_sensors(checks, self._book, self._policy)
        faults = {name: fault for name, fault in checks.items() if fault}
        serious = (fault.message for fault in faults.values() if fault.severity != "info")
        self._sensor_trouble = next(serious, "")
        # An offset leaves the vibration as it was, unless the gain has changed with it.
        usable = {c.name for c in compress(self.measurer.channels, step.alive.tolist())}
        spoiled = [n for n, f in faults.items() if f.fault != "bias_drift" or n not in usable]
        return {*spoiled, *self._relearning, *self._currents.unsound}

    def _score(self, measurement: Measurement) -> dict[str, float]:
        novelty, operation = self._novelty, self.operation
        if novelty is None:
            return {}
        if not operation.judged or operation.regime is None:
            novelty.charts.reset()
            return {}
        row = self.measurer.row(measurement.indicators, measurement.powers)
        scores = novelty.score(row, operation.regime) if np.isfinite(row).all() else {}
        if self._lstm and math.isfinite(share := self._lstm.score(measurement.samples)):
            scores["lstm"] = share
        return scores

    def _decide(self, step: Step, clipped: Float64s, unsound: set[str]) -> None:
        operation, investigator = self.operation, self._investigator
        breaches = self._protection.passed(step, self._seconds, operation.running)
        self._seconds = 0.0
        rise = self._measure_rise(step, clipped)
        if operation.state == "settling":
            # Not judged yet, but the steps in which the machine proves steady will count.
            self._settled_for, rise = self._settled_for + 1, None
        if breaches and not self._baseline:
            investigator.notice(float(step.levels[self._sensors.working, 0].max(initial=-999)))
        evidence = Evidence(
            operation=operation,
            breaches=breaches,
            unsound=unsound.union(bound.channel for bound in self._protection.unmeasured),
            compared=bool(rise and rise.channels) or self._currents.compared,
            rise=rise,
            defects=investigator.defects if operation.judged else (),
            diagnosed=investigator.is_current,
            symptoms=self._currents.symptoms,
            steps=max(self._step_weight, min(self._settled_for - 1, self._policy.least_steps)),
        )
        self._decision = decision = self._alarm.judge(evidence)
        if not operation.judged:
            return
        self._settled_for = 0
        time, rise_db = self._book.time, decision.rise_db
        known = self._situation.reference and self._situation.reference.known
        if known and time is not None and rise_db is not None:
            self._prognosis = self._prognoser.update(time, rise_db, self._policy.danger_db)
        if self._baseline:
            self._note_novelty(step)

    def _measure_rise(self, step: Step, clipped: Float64s) -> Rise | None:
        reference, meter, policy = self._situation.reference, self._rise, self._policy
        if reference is None:
            return None
        channels = meter.update(step, reference, clipped, self._protection.negligible(step))
        band_db = max((channel.band_db for channel in channels), default=0.0)
        self._risen = band_db > (policy.clear_db if self._risen else policy.warning_db)
        self._rise_diagnosed &= self._risen
        # A step that leaps ahead of the median starts the diagnosis in time for the alarm.
        leaps = meter.leap_db > band_db + policy.warning_db
        # With the overall level, since a second fault may grow behind the first one's band.
        overall_db = max((channel.overall_db for channel in channels), default=0.0)
        self._investigator.notice(
            max(0.0, meter.leap_db if leaps else band_db) + max(0.0, overall_db)
        )
        resembles = self._scores.get("lstm", -math.inf) > self._limits.get("lstm", math.inf)
        return Rise(
            channels,
            meter.steps,
            resembles and not self._sensor_trouble,
            reference.known,
            max(reference.typical[:, 0].tolist()),
        )

    def _investigate(self, window: Window, measurement: Measurement, seconds: float) -> None:
        operation, baseline = self.operation, self._baseline
        blind = all(self._investigator.ignored) or (self._motor and self._motor.alone)
        if blind or not operation.judged:
            self._investigator.interrupt()
            return
        regime, rpm = operation.regime, operation.rpm
        reference = self._situation.reference
        unplaced = not rpm and self.measurer.machine.rpm_range
        if unplaced or not reference or (not reference.known and measurement.load is not None):
            regime = None  # it is a guess, and another duty's figures would pass for a fault
        elif baseline and regime is not None and operation.state == "running":
            rpm = rpm or baseline.regimes[regime].rpm
        self._investigator.trusts_shaft = not self._situation.signal_belied
        self._investigator.add(window, measurement, rpm, regime, seconds)

    def _note_novelty(self, step: Step) -> None:
        """The two alarms that only inform. Any other already says that things have changed."""
        book, operation, policy = self._book, self.operation, self._policy
        if book.active_event(ALARM) or self._sensor_trouble or self._relearning:
            return
        unseen = operation.state == "unseen"
        condition = wording.unseen(operation) if unseen else None
        book.observe("unseen_regime", "system", policy.unseen, condition)
        if not unseen:
            book.observe("change", "machine", policy.change, self._change(step))

    def _change(self, step: Step) -> Condition | None:
        novelty, reference = self._novelty, self._situation.reference
        if not (novelty and reference and "osvm" in self._scores) or reference.floor is None:
            return None
        if novelty.votes(self._scores) < _CHANGE_VOTES:
            return None
        even = self.measurer.plan.even
        outside = np.maximum(step.levels - reference.ceiling, reference.floor - step.levels)
        if outside[step.alive, even].max(initial=0) < self._policy.change_db:
            return None
        if self._book.active_event("change"):
            return Condition("info", "")
        names = self.measurer.feature_names("{name} on {channel}")
        most = np.argsort(-novelty.charts.contributions())[:3]
        return wording.change(self.operation, [names[i] for i in most], self._score_details())

    def _word(self, decision: Decision, evidence: Evidence, fault: str | None) -> Condition:
        rpm = self._investigator.latest.rpm
        if evidence.defects and rpm and not (decision.breach or self.operation.rpm):
            # A part is named at the speed that the diagnosis confirmed, from more signal.
            evidence = structs.replace(evidence, operation=structs.replace(self.operation, rpm=rpm))
        step, reference, rise = self._step, self._situation.reference, None
        if decision.rise and step and reference and decision.rule not in DIAGNOSIS_RULES:
            excess = self._rise.excess
            rise = self._wording.describe(decision, evidence.operation, step, reference, excess)
        condition = word_alarm(decision, evidence, fault, rise)
        return structs.replace(condition, evidence=condition.evidence | self._score_details())

    def _score_details(self) -> dict[str, Any]:
        return {
            "scores": {name: float(f"{value:.4g}") for name, value in self._scores.items()},
            "limits": {name: float(f"{self._limits[name]:.4g}") for name in self._scores},
        }

    def _fill(self, reading: Reading, measurement: Measurement) -> None:
        operation, decision = self.operation, self._decision
        reading.scores = self._scores
        reading.values = self._trends.values(measurement, operation.rpm)
        reading.health = decision.health
        reading.anomalous = decision.severity in ("warning", "danger")
        if not self._baseline and self._investigator.defects:
            reading.anomalous = any(defect.is_damage for defect in self._investigator.defects)
        if operation.judged:
            reading.values |= self._diagnosed_values | self._currents.values
        if decision.rise_db is not None:
            reading.scores["rise"], reading.prognosis = decision.rise_db, self._prognosis
        reading.doubt = self._doubt()

    def _doubt(self) -> str:
        if self._sensor_trouble or not self.operation.running:
            return self._sensor_trouble
        if self._relearning:
            return f"Sensor {', '.join(self._relearning)} is being learned again."
        if self._protection.unmeasured:
            bound = self._protection.unmeasured[0]
            return f"The limit on {bound.channel}'s {bound.subject} cannot be measured now."
        if self._risen and not (self._rise_diagnosed or self._decision.severity):
            return "A band has risen, and there is not yet enough signal to tell whether by damage."
        return self._currents.doubt
