"""From a motor's currents, step by step, to its operating state and the evidence for its alarm."""

import math
from collections.abc import Collection

import numpy as np
from msgspec import Struct, structs

from gearwarden.kernels.current import phasors
from gearwarden.models.arrays import Float64s
from gearwarden.models.current import findings
from gearwarden.models.current.baseline import CurrentBaseline, Point
from gearwarden.models.current.meter import STOPPED_SHARE, CurrentMeter, Draw, current_rows
from gearwarden.models.current.rotor import Rotor, RotorWatch
from gearwarden.models.current.windings import Unbalance, compare, usual_short
from gearwarden.models.decision.evidence import SensorChecks, SensorFault, Symptom
from gearwarden.models.measure.features import Measurement, Measurer
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.windows import Window
from gearwarden.models.state.operation import Operation
from gearwarden.models.state.signals import Settler, signals_running
from gearwarden.models.state.tracker import Situation
from gearwarden.models.vibration.baseline import Baseline

_LOST_STEPS = 30  # of running with no current; a heavy fan coasts for a while
_LINE_STEPS = 3  # in a row, before a current with no model is taken for a motor's
_HUM_AMPERES = 0.1  # what an idle clamp picks up from the cables around it stays under this
_IDLE_SHARE = 1 / 3  # of the highest current, for the lowest that no training has shown
_UNTRAINED_SHARE = 0.2  # with no baseline, an idling motor on a poor supply must call no one out
_STALE_STEPS = 600
_OVERLOAD = 2.75  # times the heaviest trained current; from idle to full load is less
_LIGHTER = 0.8  # under this share of the current at which they showed, broken bars can hide
_SLOW_HZ = 10.0  # below it, one step holds too few cycles
_BY_CURRENT = "Only the missing current shows the stop; a clamp that is off would look alike."
_NO_LINE = "The current shows no steady supply line, as it did before."
_NO_ROTOR = "The rotor has not been examined lately; that takes some seconds at a steady load."
_NO_PHASES = "The three currents are not a third of a cycle apart, as they were in training."


class MotorEvidence(Struct, kw_only=True):
    """What one step showed."""

    symptoms: list[Symptom] = []
    sensors: dict[str, SensorFault] = {}
    compared: bool = False  # with a baseline
    doubt: str = ""  # why the motor could not be judged in full
    unsound: list[str] = []  # channels whose quiet proves nothing
    values: dict[str, float] = {}


class MotorJudge:
    """Stands aside until the currents have shown a supply line, in training or here.

    Where a model learned them as plain waveforms, as the first release did, they stay so, and
    this only adds the faults that need no baseline.
    """

    def __init__(
        self,
        measurer: Measurer,
        healthy: CurrentBaseline | None,
        regimes: Baseline | None,
        relearning: Collection[str],
    ) -> None:
        machine, plan = measurer.machine, measurer.plan
        self._machine, self._healthy, self._regimes = machine, healthy, regimes
        self._names = [channel.name for channel in measurer.channels]
        self._waveforms = np.array(machine.indices("waveform"))
        self._meter = CurrentMeter(machine, plan.rate, plan.length)
        self._watch = RotorWatch(machine, self._meter.rate)
        self._settler = Settler()
        self._parts: list[Float64s] = []
        self._earlier: list[Float64s] = []
        self._channels: set[str] = set()
        self._plain = bool(regimes and not healthy)
        self.rows: list[int] = []  # the waveforms that are the motor's, and so no vibration
        self._lowest = healthy.amperes()[0] if healthy else 0.0
        self._three_phase = bool(healthy and any(point.balance for point in healthy.points))
        self._lines = self._lost_for = 0
        self._speed: Rotor | None = None
        self._bars: Rotor | None = None
        self._bars_confirmed = self._judged = False
        self.evidence = MotorEvidence()
        self._adopt(list(healthy.channels) if healthy else [])
        if not self._channels.isdisjoint(relearning):
            self._healthy, self._three_phase = None, False
        self._working_rpm = min(machine.speed_span() or [0.0])
        self._unexamined = 0  # steps of running since the rotor's bars could be seen
        phasors(np.zeros((1, 2)), 0.1, 2, 1)  # compiled now, and not when the motor first starts

    @classmethod
    def of(
        cls,
        measurer: Measurer,
        healthy: CurrentBaseline | None,
        regimes: Baseline | None,
        relearning: Collection[str] = (),
    ) -> "MotorJudge | None":
        """None for a machine with no currents."""
        wanted = current_rows(measurer.machine)
        return cls(measurer, healthy, regimes, relearning) if wanted else None

    @property
    def alone(self) -> bool:
        """Whether the machine has no other waveforms."""
        return len(self.rows) == len(self._names)

    def add(self, window: Window, measurement: Measurement) -> None:
        if window.after_gap:
            self._parts, self._earlier = [], []
        self._parts.append(self._meter.reduce(measurement.samples, window.offsets[self._waveforms]))

    def update(self, step: Step, shaking: Situation | None) -> Situation:
        """`shaking` is what the other waveforms say, unless the currents are `alone`."""
        draw = self._measure()
        self.evidence = MotorEvidence()
        if not self._healthy:
            lined = draw.point and draw.steady and draw.point.amperes > _HUM_AMPERES
            self._lines = self._lines + 1 if lined and not draw.is_ripple() else 0
            if self._lines >= _LINE_STEPS:
                self._adopt([*draw.carrying, *(self._meter.currents[row] for row in draw.lost)])
        if not self._channels:
            assert shaking
            return shaking
        if step.after_gap:
            self._note_rotor(self._watch.interrupt())
            self._speed = None
        operation = self._operate(step, draw, shaking)
        self._judged = operation.judged
        if draw.point and operation.judged:
            self._judge(draw, draw.point, step.last)
        else:
            self._watch.interrupt()
            self._speed = None
            self.evidence.unsound = self._meter.currents
            self.evidence.doubt = operation.reason or "The motor draws no current."
        if shaking and self._plain:
            self.evidence.doubt = ""
            return shaking
        rpm = step.last.rpm or (self._speed.rpm if self._speed else None)
        if shaking and (shaking.operation.running or not operation.running):
            return shaking
        if not operation.judged:
            return Situation(operation)
        if not self._machine.operating_point.holds(rpm or self._machine.rpm, step.last.load):
            self.evidence = MotorEvidence(sensors=self.evidence.sensors)
            return Situation(Operation.outside(rpm))
        if shaking and shaking.operation.state != "stopped":
            return shaking
        if shaking:
            self.evidence.doubt = "The motor draws current, but the machine shakes as if stopped."
        belied = signals_running(step.last, self._working_rpm) is False
        return Situation(Operation("running", self._regime(step), rpm), signal_belied=belied)

    def _adopt(self, channels: list[str]) -> None:
        self._channels.update(channels)
        if not self._plain:
            self.rows = [row for row, name in enumerate(self._names) if name in self._channels]

    def _measure(self) -> Draw:
        parts, self._parts = self._parts, []
        signal = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        draw = self._meter.measure(signal, self._channels)
        earlier, self._earlier = self._earlier, [*self._earlier[-2:], signal]
        if earlier and not draw.point and not self._is_off(draw):
            longer = self._meter.measure(np.concatenate(self._earlier, axis=1), self._channels)
            if longer.point and longer.point.hz < _SLOW_HZ:
                longer.current = longer.current[-signal.shape[1] :]
                return longer
        return draw

    def _is_off(self, draw: Draw) -> bool:
        named = zip(self._meter.currents, draw.rms, strict=True)
        return all(rms < STOPPED_SHARE * self._lowest for n, rms in named if n in self._channels)

    def _operate(self, step: Step, draw: Draw, shaking: Situation | None) -> Operation:
        signalled = signals_running(step.last, self._working_rpm)
        if self._is_off(draw):
            self._settler.stopped()
            if not (signalled or (shaking and shaking.operation.running)):
                self._lost_for = 0
                reason = _BY_CURRENT if signalled is None else ""
                return Operation("stopped", reason=reason, signalled=signalled is False)
            self._lost_for += 1
            if self._lost_for >= _LOST_STEPS:
                for name in self._channels.intersection(self._meter.currents):
                    fault = SensorFault("faint", findings.lost_clamp(name), at_once=True)
                    self.evidence.sensors[name] = fault
            return Operation(
                "unknown", reason="The clamps show no current, though it seems to run."
            )
        self._lost_for = 0
        if not draw.point:
            return Operation("unknown", reason=_NO_LINE)
        level = 20 * math.log10(draw.point.amperes)
        if self._settler.is_settling(level, None, step.after_gap) or not draw.steady:
            return Operation("settling", reason="The motor's current is not steady yet.")
        if not self._healthy:
            self._lowest = max(self._lowest, _IDLE_SHARE * draw.point.amperes)
        return Operation("running")

    def _regime(self, step: Step) -> int | None:
        """The nearest in level, for the scorers. The motor is judged alike in all of them."""
        if not self._regimes:
            return None
        running = self._regimes.running()
        if len(running) == 1:
            return running[0]
        apart = np.abs(self._regimes.typical[running] - step.levels)
        return running[int(np.nan_to_num(apart).sum(axis=(1, 2)).argmin())]

    def _judge(self, draw: Draw, point: Point, last: Measurement) -> None:
        evidence, currents = self.evidence, self._meter.currents
        evidence.values = {"supply_hz": point.hz, "current_a": point.amperes}
        for name in (currents[row] for row in draw.lost):
            if draw.phase_open:
                finding = findings.open_phase(name, point)
                evidence.symptoms.append(Symptom(name, finding.strength, finding))
            else:
                evidence.sensors[name] = SensorFault("faint", findings.lost_clamp(name))
        if point.balance:
            self._judge_windings(point, draw.moments)
        elif self._three_phase and not draw.phase_open:
            evidence.doubt, evidence.unsound = _NO_PHASES, currents
        # Slip follows the load, so a speed measured at another current is out of date.
        loaded = point.amperes / self._speed.amperes if self._speed else 1.0
        if not (self._watch.continues(point) and _LIGHTER < loaded < 1 / _LIGHTER):
            self._speed = None
        sensed = last.rpm if last.rpm_is_sensed else None
        self._note_rotor(self._watch.add(draw.current, point, sensed))
        self._judge_bars(draw.carrying[0], point)
        if self._healthy and (times := point.amperes / self._healthy.amperes()[1]) > _OVERLOAD:
            self._speed = None
            evidence.doubt = (
                f"The motor draws {times:.1f} times the most that it did in training. If that is "
                "no normal load, look for a jam; `high` on its current would call you."
            )
        evidence.compared = bool(self._healthy and evidence.symptoms)

    def _judge_windings(self, point: Point, moments: list[Point]) -> None:
        assert point.balance
        evidence, currents = self.evidence, self._meter.currents
        evidence.values["negative_sequence_percent"] = 100 * math.hypot(*point.balance.negative)
        if volts := point.balance.voltage_negative:
            evidence.values["voltage_unbalance_percent"] = 100 * math.hypot(*volts)
        unbalance, lasted = self._compare(point), 1.0
        # A short that comes and goes counts for as long as it was there, whatever the window.
        seen = [(self._compare(moment), moment) for moment in moments]
        over = [pair for pair in seen if pair[0].share > pair[0].limit]
        if len(over) > 1:
            unbalance, point = usual_short(over)
            lasted = len(over) / len(moments)
        if unbalance.clamp is not None:
            name = currents[unbalance.clamp]
            evidence.sensors[name] = SensorFault("faint", findings.changed_clamp(name))
            evidence.unsound = currents
            return
        evidence.values["unexplained_unbalance_percent"] = 100 * unbalance.share
        excess, finding = findings.winding_excess_db(unbalance), None
        if excess > 0:
            finding = findings.shorted_turns(unbalance, point, currents, self._three_phase)
        evidence.symptoms.append(
            Symptom(finding.channel if finding else currents[0], excess, finding, lasted)
        )

    def _compare(self, point: Point) -> Unbalance:
        unbalance = compare(point, self._healthy)
        if self._three_phase or self._plain:
            return unbalance
        return structs.replace(unbalance, limit=_UNTRAINED_SHARE)

    def _note_rotor(self, rotor: Rotor | None) -> None:
        if rotor is None:
            return
        self._speed, before = rotor, self._bars
        if rotor.sideband_db is None:
            return
        self._unexamined = 0
        broken = findings.bar_excess_db(rotor, self._healthy) > 0
        lighter = before and rotor.amperes < _LIGHTER * before.amperes
        if self._bars_confirmed and lighter and not broken:
            return
        was_broken = bool(before and findings.bar_excess_db(before, self._healthy) > 0)
        self._bars, self._bars_confirmed = rotor, broken and was_broken

    def _judge_bars(self, channel: str, point: Point) -> None:
        self._unexamined += 1
        if self._unexamined > _STALE_STEPS and not self._bars_confirmed:
            self._bars = None
        evidence, bars = self.evidence, self._bars
        if self._speed and self._speed.slip is not None:
            evidence.values["slip_percent"] = 100 * self._speed.slip
        if bars is None:
            if not point.balance:
                evidence.doubt = evidence.doubt or _NO_ROTOR
            if not self._healthy or self._healthy.sideband_db is not None:
                evidence.unsound = self._meter.currents  # an alarm from before may be the rotor's
            return
        if bars.pole_pass_hz and bars.sideband_db:
            evidence.values["pole_pass_db"] = bars.sideband_db
        excess = findings.bar_excess_db(bars, self._healthy)
        if self._bars_confirmed:
            finding = findings.broken_bars(bars, channel, self._healthy)
            evidence.symptoms.append(Symptom(channel, excess, finding))
        else:  # one look is not enough to call anyone out
            evidence.symptoms.append(Symptom(channel, min(excess, 0.0)))

    def amend(self, checks: SensorChecks) -> SensorChecks:
        """A small current is a light load, and an absent one may be the motor's own fault."""
        amended = dict(checks)
        if self._plain and not self._judged:
            return checks
        for name in self._channels.intersection(checks):
            fault, current = checks[name], name in self._meter.currents
            if fault and (fault.fault == "faint" or (current and fault.fault == "flat_line")):
                amended[name] = None
            if not (amended[name] or self._judged):
                del amended[name]  # nothing was learned of it
        return amended | {n: f for n, f in self.evidence.sensors.items() if not amended.get(n)}
