"""From one window of a waveform machine to its reading: state, scores and alarms."""

import math

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.decision import damage
from gearwarden.models.decision.alarms import AlarmBook, Rule, worst
from gearwarden.models.decision.damage import DamageJudge, ScorerVerdict
from gearwarden.models.events import Condition, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.features import CREST, KURTOSIS, STD, Measurement, Measurer
from gearwarden.models.measure.steps import Step, Stepper
from gearwarden.models.measure.velocity import VelocityMeter
from gearwarden.models.measure.windows import Window
from gearwarden.models.scorers.novelty import NoveltyScorer
from gearwarden.models.state.operating import RegimeTracker, Situation, UntrainedTracker
from gearwarden.models.state.sensors import SensorChecks
from gearwarden.models.telemetry.judge import SlowValueJudge, beyond_limits
from gearwarden.models.telemetry.sensors import missing_values
from gearwarden.models.vibration import wording

_UNSEEN = Rule("system", raise_after=20, clear_after=60)
_CHANGE = Rule("machine", raise_after=120, clear_after=120)
_CHANGE_DB = 2.0  # the scorers notice far less, which is not worth a person's time
_LOST_SIGNAL = Rule("sensor", raise_after=30, clear_after=10)
_TRENDED = {"rms": STD, "kurtosis": KURTOSIS, "crest_factor": CREST}
_TRENDED_COLUMNS = np.array(list(_TRENDED.values()))


class WaveformJudge:
    def __init__(self, machine: Machine, model: Model | None, rate: float, book: AlarmBook) -> None:
        self.measurer = measurer = Measurer(machine, rate)
        plan = measurer.plan
        baseline = model.baseline if model else None
        self._baseline = baseline
        self._book = book
        self._stepper = Stepper(plan)
        self._sensors = SensorChecks(measurer.channels, baseline)
        self._velocity = VelocityMeter(machine, rate, plan.bin_hz, plan.bins)
        self._tracker = (
            RegimeTracker(baseline, plan, machine.operating_point)
            if baseline
            else UntrainedTracker(plan, machine.rpm)
        )
        self._damage = DamageJudge(measurer, baseline, book) if baseline else None
        self._novelty = NoveltyScorer(model.novelty) if model and model.novelty else None
        self._lstm = model.lstm.start(machine) if model and model.lstm else None
        self._limits = model.limits() if model else {}
        self._slow = SlowValueJudge(machine, model.telemetry if model else None, book)
        self._feature_names = measurer.feature_names("{name} on {channel}")
        self._trend_names = [f"{c.name}.{name}" for c in measurer.channels for name in _TRENDED]
        self._trended_metrics = [f"{pair.name}.mesh_prominence_db" for pair in machine.gear_pairs]
        self._situation = Situation("unknown")
        self._sensors_sound = True
        self.last: Measurement | None = None

    def catch_up(self) -> None:
        if self._damage:
            self._damage.investigator.catch_up()

    def judge(self, window: Window, reading: Reading) -> bool:
        """Fill in the reading; True if the window completed a step."""
        self.catch_up()
        self.last = measurement = self.measurer.measure(window)
        step = self._stepper.add(measurement)
        velocities = self._velocity.rms(measurement.psd).tolist()
        if step:
            clipped = self._sensors.screen(step)
            self._situation = self._tracker.update(step)
            stopped = self._situation.state == "stopped"
            self._sensors_sound = not self._sensors.observe(self._book, step, clipped, stopped)
        situation = self._situation
        judged = situation.state in ("running", "unseen")
        verdict = self._score(measurement, judged)
        if step and judged:
            self._judge_step(step, clipped, velocities, verdict)
        elif step and self._damage and situation.state == "settling":
            self._damage.settle(step, situation, clipped)
        if self._damage:
            investigator = self._damage.investigator
            if judged and self._sensors_sound:
                seen = situation.regime if situation.state == "running" else None
                investigator.add(window, measurement, situation.rpm, seen)
            else:
                investigator.interrupt()
        self._fill(reading, measurement, velocities, verdict, judged)
        if len(measurement.slow):
            self._slow.judge(measurement.slow, reading, counts=step is not None)
        return step is not None

    def _score(self, measurement: Measurement, judged: bool) -> ScorerVerdict:
        verdict = ScorerVerdict({}, self._limits)
        novelty, regime = self._novelty, self._situation.regime
        if novelty is None:
            return verdict
        if not judged or regime is None:
            novelty.charts.reset()
            return verdict
        row = self.measurer.row(measurement.indicators, measurement.powers)
        if np.isfinite(row).all():
            verdict.scores = novelty.score(row, regime)
            verdict.votes = novelty.votes(verdict.scores)
        if self._lstm and math.isfinite(share := self._lstm.score(measurement.samples)):
            verdict.scores["lstm"] = share
            verdict.knows_the_fault = self._sensors_sound and share > self._limits["lstm"]
        return verdict

    def _judge_step(
        self, step: Step, clipped: Float64s, velocities: list[float], verdict: ScorerVerdict
    ) -> None:
        book, situation = self._book, self._situation
        absolute = self._absolute(step, clipped, velocities)
        if self._damage is None:
            book.observe(damage.ALARM, damage.RULE, absolute)
            return
        self._damage.judge(step, situation, clipped, absolute, verdict)
        if shaft := self.measurer.shaft.channel:
            lost = situation.speed_signal_lost or not step.last.rpm_is_sensed
            condition = wording.speed_signal_lost(shaft.name) if lost else None
            book.observe(f"sensor.{shaft.name}", _LOST_SIGNAL, condition)
        if load := self.measurer.load_channel:
            condition = None if step.last.load is not None else missing_values(load)
            book.observe(f"sensor.{load.name}", _LOST_SIGNAL, condition)
        # An alarm on damage or on a sensor already says that things are not as they were.
        if book.active_event(damage.ALARM) or not self._sensors_sound:
            return
        unseen = situation.state == "unseen"
        book.observe("unseen_regime", _UNSEEN, wording.unseen(situation) if unseen else None)
        if not unseen:
            book.observe("change", _CHANGE, self._change(step, verdict))

    def _change(self, step: Step, verdict: ScorerVerdict) -> Condition | None:
        baseline, regime = self._baseline, self._situation.regime
        if self._novelty is None or baseline is None or regime is None or (verdict.votes or 0) < 2:
            return None
        if baseline.departure(step.levels, regime, self.measurer.plan.even) < _CHANGE_DB:
            return None
        if active := self._book.active_event("change"):
            return Condition(active.severity, active.message, active.evidence)
        most = np.argsort(-self._novelty.charts.contributions())[:3]
        features = [self._feature_names[i] for i in most]
        return wording.change(self._situation, features, verdict.context(self._situation))

    def _absolute(self, step: Step, clipped: Float64s, velocities: list[float]) -> Condition | None:
        """Limits that hold whatever the baseline was."""
        found = None
        zones = self._velocity.limits
        for i, channel in enumerate(self.measurer.channels):
            if not step.alive[i]:
                continue
            rms = float(step.last.indicators[i, STD])
            found = worst(found, beyond_limits(channel, rms, " RMS"))
            zone = self._velocity.zone(velocities[i])
            if zones and zone in ("C", "D") and not clipped[i]:
                limit = zones[2 if zone == "D" else 1]
                over = wording.velocity(channel.name, velocities[i], zone, limit, self._situation)
                found = worst(found, over)
        return found

    def _fill(
        self,
        reading: Reading,
        measurement: Measurement,
        velocities: list[float],
        verdict: ScorerVerdict,
        judged: bool,
    ) -> None:
        situation = self._situation
        reading.state, reading.rpm, reading.scores = situation.state, situation.rpm, verdict.scores
        reading.regime = situation.regime if situation.state == "running" else None
        trended = measurement.indicators.take(_TRENDED_COLUMNS, axis=1).ravel().tolist()
        values = dict(zip(self._trend_names, trended, strict=True))
        for channel, mm_s in zip(self.measurer.channels, velocities, strict=True):
            values[f"{channel.name}.velocity_mm_s"] = mm_s
        if measurement.load is not None:
            values["load"] = measurement.load
        if self._damage and judged and self._damage.rise_db is not None:
            reading.scores["rise"] = self._damage.rise_db
            reading.health, reading.prognosis = self._damage.health, self._damage.prognosis
            reading.anomalous = self._damage.anomalous
            metrics = self._damage.investigator.latest.metrics
            values |= {name: metrics[name] for name in self._trended_metrics if name in metrics}
        reading.values = {name: value for name, value in values.items() if math.isfinite(value)}
