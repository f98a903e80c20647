"""Charts of the signal itself: spectrum, envelope spectrum, waterfall and waveform."""

from collections.abc import Mapping, Sequence

import numpy as np

from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Floats
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lines import PartFault
from gearwarden.models.machine.machine import SHAFT_FAULTS
from gearwarden.models.measure.velocity import HIGH_HZ
from gearwarden.models.spectra import SMALLEST, Spectra, Spectrum
from gearwarden.tools.charts.chart import (
    Curve,
    CurveChart,
    SpectrumChart,
    Trace,
    WaterfallChart,
    rounded,
)
from gearwarden.tools.charts.cursors import HARMONICS, cursor_families

WAVEFORM_POINTS = 60_000
WATERFALL_COLUMNS = 600
_SHOW_IN_VELOCITY = (*SHAFT_FAULTS, "vane_pass", "belt", "electrical")


def spectrum_charts(
    machine: Machine,
    spectra: Spectra,
    channel: str,
    baseline: Spectra | None = None,
    suspect: PartFault | None = None,
    twins: Mapping[str, Spectra] | None = None,
) -> list[SpectrumChart]:
    """One channel's spectrum and envelope spectrum, over the baseline's or its twins'."""
    if (measured := spectra.of(channel)) is None:
        return []
    rpm = _speed(spectra.rpm) or machine.rpm
    sources = [("measured", spectra), *(twins or {}).items()]
    if baseline:
        sources.append((_baseline_name(baseline), baseline))
    found = [(name, each, pair) for name, each in sources if (pair := each.of(channel))]
    spectrum, envelope = (
        SpectrumChart(
            title=f"{title}, {channel}",
            note=_reading_note(measured[i]) + _speed_note(spectra.rpm, rpm),
            traces=[
                _trace(name, each.rpm, pair[i], each is baseline) for name, each, pair in found
            ],
            families=cursor_families(machine, rpm, channel, measured[i], suspect, envelope=i == 1),
            rpm=rpm,
            unit="",
            amplitude_words=words,
        )
        for i, (title, words) in enumerate(
            (("Spectrum", "RMS"), ("Envelope spectrum", "relative to its mean"))
        )
    )
    spectrum.unit = _unit(spectra, channel)
    if known := find_unit(spectrum.unit):
        spectrum.quantity, spectrum.unit_size = known.quantity, known.scale
    slow_fault = suspect and suspect.fault in _SHOW_IN_VELOCITY
    spectrum.opens_in = "velocity" if slow_fault else spectrum.quantity
    spectrum.lowest_hz, spectrum.velocity_top_hz = _velocity_band(machine, rpm, measured[0])
    if spectrum.quantity == "current":
        spectrum.opens_log = True  # a rotor's sidebands are a hundredth of the supply's line
        return [spectrum]
    return [spectrum, envelope]


def waterfall_chart(history: Sequence[tuple[str, Spectra]], channel: str) -> WaterfallChart | None:
    """A row for each label and its spectra, oldest first. None unless there are two."""
    found = [(label, pair[0]) for label, spectra in history if (pair := spectra.of(channel))]
    if len(found) < 2 or not found[-1][1].top_hz:
        return None
    top_hz = found[-1][1].top_hz
    # The extra column takes what an earlier, faster sensor had above the present top.
    grid = np.arange(WATERFALL_COLUMNS + 1) * top_hz / (WATERFALL_COLUMNS - 1)
    amplitudes = np.array([spectrum.highest_near(grid)[:-1] for _, spectrum in found])
    levels = 20 * np.log10(amplitudes.clip(SMALLEST))
    low, high = np.percentile(levels, [3, 99.8])
    return WaterfallChart(
        title=f"Waterfall, {channel}",
        note=f"A row is one spectrum; a column, the highest in {grid[1]:.3g} Hz.",
        wide=True,
        rows=np.where(amplitudes > 0, levels.round(1), np.nan),
        labels=[label for label, _ in found],
        top_hz=top_hz,
        low_db=float(low),
        high_db=float(high),
        unit=_unit(history[-1][1], channel),
    )


def waveform_chart(samples: Floats, rate: float, channel: str, unit: str) -> CurveChart:
    """One channel. A long signal keeps each stretch's extremes, so that no impact is lost."""
    step, note = 1 / rate, ""
    if len(samples) > WAVEFORM_POINTS:
        stride = -(-2 * len(samples) // WAVEFORM_POINTS)
        starts = np.arange(0, len(samples), stride)
        extremes = np.fmin.reduceat(samples, starts), np.fmax.reduceat(samples, starts)
        samples, step = np.column_stack(extremes).ravel(), stride / 2 / rate
        note = f"The lowest and highest of every {stride} samples."
    return CurveChart(
        title=f"Waveform, {channel}",
        note=note,
        wide=True,
        curves=[Curve(channel, rounded(samples, 4))],
        step=step,
        x_label="seconds",
        y_label=unit,
    )


def _speed(rpm: float | None) -> float | None:
    return rpm if rpm and 0 < rpm < 1e9 else None


def _unit(spectra: Spectra, channel: str) -> str:
    return dict(zip(spectra.channels, spectra.units, strict=False)).get(channel, "")


def _trace(name: str, rpm: float | None, spectrum: Spectrum, baseline: bool) -> Trace:
    return Trace(
        name,
        _speed(rpm),
        spectrum.resolution_hz,
        rounded(spectrum.floor_hz(), 6),
        rounded(spectrum.floor_amplitudes(), 3),
        spectrum.peak_hz,
        spectrum.peak_amplitudes,
        baseline,
    )


def _baseline_name(baseline: Spectra) -> str:
    regime = "" if baseline.regime is None else f", regime {baseline.regime}"
    return f"baseline{regime}" + (f", {baseline.rpm:.0f} rpm" if _speed(baseline.rpm) else "")


def _reading_note(spectrum: Spectrum) -> str:
    resolution = f"Resolution {spectrum.resolution_hz:.3g} Hz"
    if spectrum.peak_hz:
        return f"{resolution}; peaks are read between bins, and the floor is coarser."
    return f"{resolution}; each point is the highest near it."


def _speed_note(measured: float | None, used: float | None) -> str:
    if _speed(measured):
        return f" At {measured:.0f} rpm."
    if used:
        return f" The speed was not measured: cursors and orders assume {used:g} rpm."
    return " The speed is not known, so there are no orders or named cursors."


def _velocity_band(machine: Machine, rpm: float | None, spectrum: Spectrum) -> tuple[float, float]:
    """The standard's 10 to 1,000 Hz, widened to take in this machine's own lines."""
    lines = [(line.kind, line.hz(rpm)) for line in machine.lines()] if rpm else []
    low = min([10.0, *(0.4 * hz for kind, hz in lines if kind == "shaft")])
    high = max([HIGH_HZ, *(1.1 * HARMONICS * hz for _, hz in lines)])
    return max(low, 2 * spectrum.resolution_hz), high
