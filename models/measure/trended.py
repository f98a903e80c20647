"""The values of a reading that are worth a trend, and what each one means."""

import math
from typing import NamedTuple

import numpy as np

from gearwarden.kernels.spectrum import line_powers
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.machine.description import Channel, Line, Machine
from gearwarden.models.machine.lines import INPUT_SHAFT
from gearwarden.models.measure.bands import LINE_BINS, BandPlan
from gearwarden.models.measure.features import CREST, KURTOSIS, STD, Measurement
from gearwarden.models.measure.gauges import gains

MOST_LINES = 8  # on each channel, to keep a day's trends within the data budget
_INDICATORS = {"rms": STD, "kurtosis": KURTOSIS, "crest_factor": CREST}
_COLUMNS = np.array(list(_INDICATORS.values()))


class Meaning(NamedTuple):
    title: str
    channel: str
    unit: str


def line_meanings(machine: Machine) -> dict[str, Meaning]:
    """By key of `Reading.values`: the named lines and the envelope, each an RMS."""
    meanings = {}
    for channel in (machine.channels[i] for i in machine.indices("waveform")):
        name = channel.name
        for harmonic, line in _trended_lines(machine):
            title = f"{harmonic}x {line.name}"
            meanings[f"{name}.{title}"] = Meaning(title, name, _unit(channel, line))
        meanings[f"{name}.envelope"] = Meaning("envelope", name, channel.unit)
        for line in machine.lines():
            if line.kind == "bearing":
                title = f"envelope {line.name}"
                meanings[f"{name}.{title}"] = Meaning(title, name, channel.unit)
    return meanings


def diagnosis_values(machine: Machine, diagnosis: Diagnosis) -> dict[str, float]:
    values = {f"{name}.envelope": level for name, level in diagnosis.envelope_levels.items()}
    for level in diagnosis.defect_levels:
        key = f"{level.channel}.envelope {level.bearing} {level.fault.replace('_', ' ')}"
        values[key] = level.amplitude
    for key in (f"{pair.name}.mesh_prominence_db" for pair in machine.gear_pairs):
        if key in diagnosis.metrics:
            values[key] = diagnosis.metrics[key]
    return values


class TrendMeter:
    def __init__(self, machine: Machine, plan: BandPlan) -> None:
        self._plan = plan
        channels = [machine.channels[i] for i in machine.indices("waveform")]
        lines = _trended_lines(machine)
        self._keys = [f"{c.name}.{name}" for c in channels for name in _INDICATORS]
        self._keys += [f"{c.name}.velocity_mm_s" for c in channels]
        self._keys += [f"{c.name}.{k}x {line.name}" for c in channels for k, line in lines]
        below, above = np.array([(line.below, line.above) for _, line in lines]).T
        middles, self._spreads = 1 + (above - below) / 2, (above + below) / 2 + 0.002
        self._fixed_hz = middles * [k * (line.fixed_hz or 0.0) for k, line in lines]
        self._hz_per_rpm = middles * [k * (line.order or 0.0) / 60 for k, line in lines]
        # A gain is a factor times a power of the frequency.
        at = np.array(
            [[gains(c.unit, _unit(c, n), np.array([1.0, 2.0])) for _, n in lines] for c in channels]
        )
        self._factors, self._powers = at[..., 0], np.log2(at[..., 1] / at[..., 0])

    def values(self, measurement: Measurement, rpm: float | None) -> dict[str, float]:
        numbers = measurement.indicators.take(_COLUMNS, axis=1).ravel().tolist()
        numbers += measurement.velocities
        if rpm:
            numbers += self._amplitudes(measurement.psd, rpm).ravel().tolist()
        values = dict(zip(self._keys, numbers, strict=False))  # with no speed, there are no lines
        if not math.isfinite(sum(numbers)):
            values = {key: value for key, value in values.items() if math.isfinite(value)}
        if measurement.load is not None:
            values["load"] = measurement.load
        return values

    def _amplitudes(self, psd: Floats, rpm: float) -> Float64s:
        """(channels, lines); NaN for a line that the spectrum cannot hold."""
        bin_hz, hz = self._plan.bin_hz, self._fixed_hz + rpm * self._hz_per_rpm
        lowest, highest = LINE_BINS * bin_hz, self._plan.rate / 2
        powers = line_powers(psd, bin_hz, hz, lowest + self._spreads * hz)
        for line, line_hz in enumerate(hz.tolist()):
            if not lowest <= line_hz <= highest:
                powers[:, line] = math.nan
        return np.asarray(np.sqrt(powers) * self._factors * hz**self._powers)


def _trended_lines(machine: Machine) -> list[tuple[int, Line]]:
    """Harmonic and line. A fault's own rate shows in the envelope, not here."""
    lines = [line for line in machine.lines() if line.kind not in ("bearing", "tooth")]
    second = [(2, line) for line in lines if line.kind == "shaft" and line.part == INPUT_SHAFT]
    by_need = sorted(lines[1:], key=lambda line: line.kind == "shaft")
    return [(1, lines[0]), *second, *((1, line) for line in by_need)][:MOST_LINES]


def _unit(channel: Channel, line: Line) -> str:
    """Analysts read low lines in velocity, and meshes in what the sensor gives."""
    return "mm/s" if channel.quantity in MOTIONS and line.kind != "mesh" else channel.unit
