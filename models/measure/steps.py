"""Steps: the half seconds or longer in which the alarm logic counts.

Short windows are averaged into one step, so that a knock cannot pass for a lasting change.
A snapshot, however short, is at least one step, since a pause lies before it.
"""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.measure.bands import BandPlan, decibels
from gearwarden.models.measure.features import STD, Measurement

STEP_SECONDS = 0.5


class Step(Struct):
    last: Measurement
    psd: Floats
    levels: Float64s  # dB, laid out as Measurement.powers
    alive: NDArray[np.bool_]  # channels that are finite and not flat
    after_gap: bool
    seconds: float  # of running that it stands for


class Stepper:
    def __init__(self, plan: BandPlan) -> None:
        self._stride = math.ceil(STEP_SECONDS * plan.rate / plan.length - 1e-3)
        self._spectra: list[tuple[Floats, Float64s]] = []

    def add(self, measurement: Measurement) -> Step | None:
        psd, powers = measurement.psd, measurement.powers
        if not measurement.after_gap and self._stride > 1:
            self._spectra.append((psd, powers))
            if len(self._spectra) < self._stride:
                return None
            psd = np.mean([spectrum for spectrum, _ in self._spectra], axis=0)
            powers = np.mean([power for _, power in self._spectra], axis=0)
        seconds = measurement.seconds * (1 if measurement.after_gap else self._stride)
        self._spectra.clear()
        levels = decibels(powers)
        alive = np.isfinite(levels[:, 0]) & (measurement.indicators[:, STD] > 0)
        return Step(measurement, psd, levels, alive, measurement.after_gap, seconds)
