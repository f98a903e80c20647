"""Where in the spectrum a machine is measured: Welch's segments, bands and gear lines."""

from itertools import combinations, pairwise

import numpy as np
from msgspec import Struct

from gearwarden.kernels.spectrum import band_powers, line_powers
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.windows import window_length

EVEN_BANDS = 64
LINE_BINS = 1.5  # to either side of a line, which then hold all but 2% of its power
_MIN_BAND_BINS = 8  # fewer, and a band's level is too noisy to judge
_MIN_SEGMENT, _MAX_SEGMENT = 4096, 65536
_BINS_PER_SHAFT_ORDER = 2  # the least at which a sideband stands apart from its mesh line
_LINE_WIDTH = 0.002  # of its frequency, to either side: speed wanders within a window


class GearLine(Struct, frozen=True):
    name: str
    order: float  # per turn of the input shaft
    local: bool  # a sideband of the driven wheel


def gear_lines(machine: Machine) -> list[GearLine]:
    """Each pair's mesh, and its sidebands at ± f1, ± f2 and ± 2·f2 (driving and driven shaft)."""
    shafts = machine.shaft_orders()
    lines = []
    for pair in machine.gear_pairs:
        mesh = machine.mesh_order(pair)
        f1, f2 = shafts[machine.driving_shaft(pair)], shafts[pair.name]
        lines.append(GearLine(f"{pair.name} mesh", mesh, False))
        for label, spacing in (("f1", f1), ("f2", f2), ("2·f2", 2 * f2)):
            lines.append(GearLine(f"{pair.name} mesh + {label}", mesh + spacing, label != "f1"))
            lines.append(GearLine(f"{pair.name} mesh - {label}", mesh - spacing, label != "f1"))
    return lines


class BandPlan:
    """The columns of a channel's powers: overall, even bands, low octaves, then gear lines."""

    def __init__(self, machine: Machine, rate: float) -> None:
        self.rate = rate
        self.length = window_length(machine, rate)
        self.segment = _segment(machine, rate, self.length)
        # About half, but such that the last segment ends with the window.
        hops = max(1, round(2 * (self.length - self.segment) / self.segment))
        if hops > 8 and hops % 2 == 0:
            hops -= 1  # segments are transformed in pairs
        self.overlap = self.segment - (self.length - self.segment) // hops
        self.bins = self.segment // 2 + 1
        self.bin_hz = rate / self.segment

        count = min(EVEN_BANDS, max(2, (self.bins - 1) // _MIN_BAND_BINS))
        self.even_edges = np.linspace(1, self.bins, count + 1).round().astype(np.int64)
        # Shaft harmonics would drown in the first even bands, so those are split into octaves.
        top = int(self.even_edges[2])
        octaves = [edge for edge in (1 << k for k in range(2, 16)) if edge < top]
        self.low_edges = np.array([1, *octaves], np.int64)

        self._nominal_hz = min(machine.speed_span() or [0]) / 60
        self._all_lines = gear_lines(machine)
        self.lines = [line for line in self._all_lines if self._hz(line) < rate / 2]
        self._line_orders = np.array([line.order for line in self.lines])

        self.even = slice(1, 1 + count)
        self.first_line = self.even.stop + len(octaves)
        self.columns = self.first_line + len(self.lines)

    def powers(self, psd: Floats, rpm: float | None) -> Float64s:
        powers = np.zeros((len(psd), self.columns))
        powers[:, self.even] = band_powers(psd, self.even_edges, self.bin_hz)
        powers[:, 0] = powers[:, self.even].sum(axis=1)
        powers[:, self.even.stop : self.first_line] = band_powers(psd, self.low_edges, self.bin_hz)
        if self.lines and rpm:
            hz = self._line_orders * (rpm / 60)
            half_widths = np.maximum(self.bin_hz, _LINE_WIDTH * hz)
            powers[:, self.first_line :] = line_powers(psd, self.bin_hz, hz, half_widths)
        return powers

    def band_limits_hz(self) -> Float64s:
        """The lower and upper frequency of each column before the lines."""
        edges = [(1, self.bins), *pairwise(self.even_edges), *pairwise(self.low_edges)]
        return np.asarray(np.minimum((np.array(edges) - 0.5) * self.bin_hz, self.rate / 2))

    def column_names(self) -> list[str]:
        digits = 0 if self.bin_hz >= 2 else 2
        bands = [
            f"{low:.{digits}f}-{high:.{digits}f} Hz band" for low, high in self.band_limits_hz()
        ]
        return ["overall level", *bands[1:], *(f"{line.name} line" for line in self.lines)]

    def notes(self) -> list[str]:
        """What this rate and window cannot show of the gear lines."""
        notes = []
        if above := [line for line in self._all_lines if line not in self.lines]:
            listed = ", ".join(f"{line.name} ({self._hz(line):.1f} Hz)" for line in above)
            notes.append(f"Above Nyquist ({self.rate / 2:g} Hz), so not measured: {listed}.")
        close = [
            f"{a.name} and {b.name} ({self._hz(a):.1f} and {self._hz(b):.1f} Hz)"
            for a, b in combinations(self.lines, 2)
            if self._nominal_hz
            and abs(self._hz(a) - self._hz(b)) < _BINS_PER_SHAFT_ORDER * self.bin_hz
        ]
        if close:
            more = f" and {len(close) - 2} more pairs" if len(close) > 2 else ""
            notes.append(
                f"Too close to resolve in bins of {self.bin_hz:.3g} Hz: "
                f"{'; '.join(close[:2])}{more}. Each such line also holds its neighbour's power."
            )
        return notes

    def _hz(self, line: GearLine) -> float:
        return line.order * self._nominal_hz


def decibels(powers: Float64s) -> Float64s:
    """Levels of a channel's powers. What lies 90 dB under the overall level is rounding."""
    return np.asarray(10 * np.log10(powers + (1e-9 * powers[:, :1] + 1e-30)))


def _segment(machine: Machine, rate: float, length: int) -> int:
    """A power of two that resolves the slowest shaft, while leaving segments to average."""
    wanted = _MIN_SEGMENT
    if speeds := machine.speed_span():
        slowest_hz = speeds[0] / 60 * min(machine.shaft_orders().values())
        while wanted < _MAX_SEGMENT and rate / wanted > slowest_hz / _BINS_PER_SHAFT_ORDER:
            wanted *= 2
    return min(wanted, 1 << ((length // 2).bit_length() - 1))
