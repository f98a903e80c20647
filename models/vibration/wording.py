"""A rise in an analyst's words: which line or band, and its amplitude before and now."""

import math
from typing import Any

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.decide import Decision
from gearwarden.models.decision.wording import amount, at_speed
from gearwarden.models.events import Condition
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.measure.bands import LINE_BINS
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.gauges import gains
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.velocity import HIGH_HZ
from gearwarden.models.state.operation import Operation
from gearwarden.models.vibration.references import Reference

_LISTED = 5
_GAIN_DB = 12.0
_LINE_SHARE = 0.5  # of a band's power, in one peak, for the band to be called a line
_MOST_HARMONICS = 10


class RiseWording:
    def __init__(self, measurer: Measurer) -> None:
        self._channels, self._plan = measurer.channels, measurer.plan
        self._columns = measurer.plan.column_names()
        self._lines = measurer.machine.lines()
        self._suspects = "the load, the lubrication"
        if measurer.machine.rotors:
            self._suspects = "the flow and duty point, the suction side, the lubrication"

    def describe(
        self,
        decision: Decision,
        operation: Operation,
        step: Step,
        reference: Reference,
        excess: Float64s,
    ) -> tuple[str, str, dict[str, Any]]:
        rise = decision.rise
        assert rise and decision.value is not None
        row = next(i for i, channel in enumerate(self._channels) if channel.name == rise.channel)
        channel = self._channels[row]
        moves = channel.quantity in MOTIONS or not channel.quantity
        what = "Vibration" if moves else f"The ripple of the {channel.quantity}"
        change = "kept growing" if decision.rule == "growing" else "risen"
        impacts = ", with impacts" * (decision.rule == "impacts")
        unnamed = (
            f"{what} on {channel.name} has {change}{impacts}, and no single part stands out. Check "
            f"{self._suspects}, and the mounting of the machine and of the sensor."
        )
        where, hz, unit = self._place(step, row, rise.column, operation.rpm)
        gain = gains(channel.unit, unit, np.array([hz])).item()
        # The healthy level is the band's, so for a line it is an upper bound.
        before = gain * 10 ** (reference.typical.item(row, rise.column) / 20)
        now = gain * 10 ** (step.levels.item(row, rise.column) / 20)
        usual, rms = (
            10 ** (levels.item(row, 0) / 20) for levels in (reference.typical, step.levels)
        )
        overall = f"from {amount(usual, channel.unit)} to {amount(rms, channel.unit)}"
        changes = [f"the overall level went {overall}"]
        if rise.column:
            changes.insert(0, f"{where} went from {amount(before, unit)} to {amount(now, unit)}")
        alike = (
            rise.usual_db > _GAIN_DB
            and np.ptp((step.levels - reference.typical)[row, self._plan.even]) < _GAIN_DB / 2
        )
        figures = (
            f"On {channel.name}{at_speed(operation)}, {', and '.join(changes)}."
            + " Every band has risen alike, so check the sensor's unit and gain first."
            * bool(alike)
            + " Much of the spectrum has fallen away at the same time." * rise.reshaped
            + f" That scores {decision.value:.1f} dB (limit {decision.limit:g} dB)."
        )
        details = {
            "where": self._columns[rise.column],
            "hz": round(hz, 2),
            "before": float(f"{before:.4g}"),
            "now": float(f"{now:.4g}"),
            "unit": unit,
            "rise_db": round(decision.value, 1),
            "limit_db": decision.limit,
            "band_db": round(rise.band_db, 1),
            "overall_db": round(rise.usual_db, 1),
            "rises": self._largest(excess),
        }
        return unnamed, figures, details

    def _place(
        self, step: Step, row: int, column: int, rpm: float | None
    ) -> tuple[str, float, str]:
        """Words for what has risen, its frequency, and the unit in which an analyst reads it."""
        plan, channel = self._plan, self._channels[row]
        if column >= plan.first_line:
            line = plan.lines[column - plan.first_line]
            hz = line.order * (rpm or 0) / 60
            return f"the {line.name} line ({hz:.1f} Hz, {line.order:.2f}x)", hz, channel.unit
        low, high = plan.band_limits_hz()[column].tolist()
        first = math.ceil(low / plan.bin_hz)
        powers = step.psd[row, first : math.floor(high / plan.bin_hz) + 1].astype(float)
        peak = int(powers.argmax())
        lobe = np.arange(max(0, peak - 1), min(len(powers), peak + 2))
        is_line = powers[lobe].sum() > _LINE_SHARE * powers.sum() and len(powers) > len(lobe)
        bins = lobe if is_line else np.arange(len(powers))
        hz = float(np.average(first + bins, weights=powers[bins] + 1e-300)) * plan.bin_hz
        unit = "mm/s" if channel.quantity in MOTIONS and high <= HIGH_HZ else channel.unit
        if not is_line:
            return f"the {self._columns[column]}", hz, unit
        named = f" ({60 * hz / rpm:.2f}x{self._name(hz, rpm)})" if rpm else ""
        return f"the line at {hz:.1f} Hz{named}", hz, unit

    def _name(self, hz: float, rpm: float) -> str:
        """The forcing lines of which this is a low harmonic. One bin may hold several."""
        slack = self._plan.bin_hz / LINE_BINS / 2
        names = []
        for line in (line for line in self._lines if not line.fault):
            harmonic = round(hz / line.hz(rpm))
            low, high = line.span_hz(rpm, harmonic)
            most = 1 if line.kind == "supply" else _MOST_HARMONICS
            if 1 <= harmonic <= most and low - slack <= hz <= high + slack:
                names.append((harmonic, f"{harmonic} x " * (harmonic > 1) + line.name))
        likely = [name for harmonic, name in sorted(names) if harmonic <= 2 * min(names)[0]]
        return f", {' or '.join(likely)}" if likely else ""

    def _largest(self, excess: Float64s) -> list[dict[str, Any]]:
        order = np.argsort(-excess, axis=None)[:_LISTED]
        return [
            {
                "channel": self._channels[channel].name,
                "where": self._columns[column],
                "db": round(excess.item(channel, column), 1),
            }
            for channel, column in (divmod(int(flat), len(self._columns)) for flat in order)
            if excess[channel, column] > 0
        ]


def unseen(operation: Operation) -> Condition:
    return Condition(
        "info",
        f"{operation.reason} Only damage and large rises raise an alarm here. If this is normal "
        "running, accept it, or train with recordings of it and --extend.",
        {"rpm": operation.rpm and round(operation.rpm, 1), "nearest_regime": operation.regime},
    )


def change(operation: Operation, features: list[str], scores: dict[str, Any]) -> Condition:
    return Condition(
        "info",
        f"The signal has changed{at_speed(operation)}, most in {', '.join(features)}, but not as "
        "damage would change it. Run-in, temperature and load do this. No need to act.",
        {"layer": "condition", "features": features, "regime": operation.regime} | scores,
    )
