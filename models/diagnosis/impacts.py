"""What strikes besides a damaged bearing, and how to know it."""

import math
from typing import Literal, NamedTuple

import numpy as np

from gearwarden.kernels.envelope import band_envelopes
from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.defects import Defect
from gearwarden.models.diagnosis.envelopes import whitened
from gearwarden.models.diagnosis.families import HARMONICS, PEERS, PEERS_OF_MOVING, Family
from gearwarden.models.diagnosis.tracked import Tracked, mean_hz
from gearwarden.models.machine.lines import Line
from gearwarden.models.machine.machine import Machine
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, mains_frequencies

MAINS_MULTIPLES = (2, 6)  # magnetic forces and rectifiers
# How closely impacts in step with a shaft fit its speed, for each way of knowing that speed.
LOCKED_DOUBT, STEADY_DOUBT = 3e-4, 1.5e-3
ROUGH_DOUBT = 0.01
MANY_MULTIPLES = 16
MOST_SLIP = 0.15  # of a motor at full load and low speed
POLES = (2, 4, 6, 8, 12)
HIGHEST_SUPPLY_HZ = 120.0
LEAST_KEPT = 0.4  # of their depth, by impacts whose band is levelled


class Source(NamedTuple):
    kind: Literal["part", "comb", "mains", "inverter"]
    name: str = ""
    order: float | None = None  # of a part whose every multiple is known exactly


class OtherSources:
    """Gears, vanes and loose parts strike in step with a shaft, which a bearing never does."""

    def __init__(
        self, machine: Machine, lines: list[Line], stretches: list[Tracked], doubt: float | None
    ) -> None:
        """`doubt` is the error of the stretches' speed; None if that is unconfirmed."""
        self._stretches, hz = stretches, mean_hz(stretches)
        self._lines = [line for line in lines if line.kind not in ("bearing", "supply")]
        self._shafts = [line.order for line in lines if line.kind == "shaft" and line.order]
        self._mains, self._hz, self._doubt = mains_frequencies(machine), hz, doubt
        self._poles = [poles for poles in POLES if poles / 2 * hz <= HIGHEST_SUPPLY_HZ]
        if machine.motor and not machine.on_inverter():
            self._poles = []
        elif machine.motor and machine.motor.poles:
            self._poles = [machine.motor.poles]
        self._has_valves = machine.reciprocating
        if machine.rpm_range and doubt is None:
            self._lines, self._shafts = [], []  # they could lie anywhere

    def of(self, family: Family, fits: list[Defect]) -> Source | None:
        """A family that fits a defect's rate is less readily laid to something else."""
        own_shaft = fits[0].shaft.name if fits else None
        peers = PEERS if {defect.fault for defect in fits} == {"outer_race"} else PEERS_OF_MOVING
        order, blur = family.order, family.bin_orders / 16
        for mains in self._mains:
            for multiple in MAINS_MULTIPLES:
                if abs(order - multiple * mains / self._hz) <= 0.002 * order + 2 * blur:
                    return Source("mains")
        for line in self._lines:
            if self._keeps_step(family, line, own_shaft):
                exact = self._doubt is not None and not line.tolerance
                return Source("part", line.name, line.order if exact else None)
        if any(family.is_part_of_comb(round(order / shaft), peers) for shaft in self._shafts):
            return Source("comb")
        return None

    def lists(self, order: float) -> bool:
        """Whether a part other than the input shaft strikes at about this order."""
        spans = (line.span_hz(60 * self._hz) for line in self._lines if line.order != 1)
        return any(0.98 * low <= order * self._hz <= 1.02 * high for low, high in spans)

    def _keeps_step(self, family: Family, line: Line, own_shaft: str | None) -> bool:
        base = line.hz(60 * self._hz) / self._hz
        multiple = max(1, round(family.order / base))
        exact = self._doubt is not None and not line.tolerance
        # Some high multiple of a slow or uncertain line lies near any rate.
        if not exact:
            most: float = 0 if own_shaft and line.kind == "shaft" else 1 if own_shaft else 2
        elif self._has_valves and line.kind == "shaft":
            most = math.inf
        elif own_shaft:
            most = math.inf if line.kind == "shaft" and line.part == own_shaft else HARMONICS
        else:
            most = MANY_MULTIPLES
        doubt = NOMINAL_TOLERANCE if self._doubt is None else self._doubt
        # A line's own rate is the likelier source even of a rough fit, unless a defect's fits too.
        if (self._doubt is None) if own_shaft else (self._doubt is not None and multiple == 1):
            doubt = ROUGH_DOUBT
        reach = doubt * family.order + family.bin_orders / 16
        low, high = (multiple * hz / self._hz for hz in line.span_hz(60 * self._hz))
        return multiple <= most and low - reach <= family.order <= high + reach

    def is_whine(self, family: Family) -> bool:
        """An inverter's carrier beats with its sidebands at the poles' rate plus slip.

        They are a few tones, whereas impacts fill their band. So the beat all but vanishes once
        every frequency is given the same weight.
        """
        near = any(0.995 <= family.order / poles <= 1 + MOST_SLIP for poles in self._poles)
        if not (near or (self._doubt is None and self._poles)):
            return False
        powers = [_beat_powers(stretch, family) for stretch in self._stretches[:5]]
        usual, levelled = np.sum(powers, axis=0)
        return bool(levelled < LEAST_KEPT**2 * usual)


def _beat_powers(stretch: Tracked, family: Family) -> Float64s:
    """Of the family's first harmonics, in its band as examined and then levelled."""
    low, high = np.rint(family.spectra.bands[family.row] * stretch.turns).astype(int)
    band = whitened(stretch.spectrum[family.channel], stretch.turns)[low:high]
    places = family.order * stretch.turns * np.arange(1, family.lines + 1)[:, None]
    bins = np.arange(int(1.1 * places.max()) + 4)
    near = (np.abs(bins - places) <= 1 + 0.003 * places).any(axis=0)
    powers = []
    for spectrum in band, (band / np.maximum(np.abs(band), 1e-20)).astype(np.complex64):
        lines = np.abs(band_envelopes(spectrum, np.array([[0, len(band)]]), len(bins))[0]) ** 2
        powers.append((lines[near] - np.median(lines) / math.log(2)).sum())
    return np.array(powers)
