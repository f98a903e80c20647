"""A rigid, unloaded model of one helical gear pair, and a simulated table made with it.

Errors are in µm along the line of action; the tooth pair that stands proudest carries the
wheel. docs/tolerance.md gives the formulas.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s

# Standard deviations in µm. Each is a normal around zero, cut off at three of them.
TOLERANCES = {
    "pitch_pinion": 3.0,
    "pitch_wheel": 3.0,
    "runout_pinion": 5.0,
    "runout_wheel": 5.0,
    "form_pinion": 2.0,
    "form_wheel": 2.0,
    "misalignment": 6.0,
}
# An involute pair keeps its ratio at any centre distance, so the last input should rank nowhere.
SHIFTS = {f"{name}_shift": sigma / 2 for name, sigma in TOLERANCES.items()} | {
    "centre_distance_shift": 10.0
}
INPUTS = TOLERANCES | SHIFTS
OUTPUTS = (
    "kte",  # peak to peak
    "kte_rms",
    "kte_tooth_to_tooth",
    "kte_pinion_order",
    "kte_wheel_order",
    "kte_mesh_1",
    "kte_mesh_2",
)
SIMULATED_MARK = "simulated-"  # starts each row's name, so that a report can say so
_BATCH = 250


@dataclass(frozen=True)
class Gearing:
    teeth: tuple[int, int] = (20, 40)
    module_mm: float = 2.0
    pressure_angle: float = math.radians(20)
    contact_ratio: float = 1.5
    points_per_mesh: int = 24

    @property
    def meshes(self) -> int:
        """Until the same two teeth meet again."""
        return math.lcm(*self.teeth)

    @property
    def microradians_per_micron(self) -> float:
        return 1e3 / (self.module_mm * self.teeth[1] / 2 * math.cos(self.pressure_angle))


def transmission_error(errors: Float64s, gearing: Gearing, rng: np.random.Generator) -> Float64s:
    """The wheel's angle error in µrad, shaped (pairs, meshes, points in a mesh).

    `errors` has a column for each of TOLERANCES. What no inspection sheet records is drawn at
    random: the phase of each run-out, and how pitch errors are spread over the teeth.
    """
    pitch, runout = errors[:, 0:2], errors[:, 2:4]
    form, misalignment = errors[:, 4:6].sum(axis=1), errors[:, 6]
    mesh = np.arange(gearing.meshes)
    within = np.arange(gearing.points_per_mesh) / gearing.points_per_mesh

    spacing = np.zeros((len(errors), gearing.meshes))
    eccentricity = np.zeros((len(errors), gearing.meshes, gearing.points_per_mesh))
    for gear, teeth in enumerate(gearing.teeth):
        pattern = rng.standard_normal((len(errors), teeth))
        pattern /= np.abs(pattern - np.roll(pattern, 1, axis=1)).max(axis=1, keepdims=True)
        spacing += pitch[:, [gear]] * pattern[:, mesh % teeth] * math.cos(gearing.pressure_angle)
        angle = 2 * np.pi * (mesh[:, None] + within) / teeth
        phase = rng.uniform(0, 2 * np.pi, len(errors))
        parts = runout[:, [gear]] / 2 * np.column_stack((np.cos(phase), np.sin(phase)))
        eccentricity += np.tensordot(parts, np.stack((np.sin(angle), np.cos(angle))), 1)

    proudest = np.full_like(eccentricity, -np.inf)
    for earlier in range(math.ceil(gearing.contact_ratio)):
        along = (within + earlier) / gearing.contact_ratio  # 0 to 1 while the pair is in contact
        flank = np.outer(misalignment, along - 0.5) - np.outer(form, (2 * along - 1) ** 2)
        flank[:, along >= 1] = -np.inf
        pair = np.roll(spacing, earlier, axis=1)[:, :, None] + flank[:, None, :]
        np.maximum(proudest, pair, out=proudest)
    return (proudest + eccentricity) * gearing.microradians_per_micron


def summarise(error: Float64s, gearing: Gearing) -> Float64s:
    """A column for each of OUTPUTS. Orders are amplitudes."""
    flat = error.reshape(len(error), -1)
    meshes = gearing.meshes
    cycles = [meshes // gearing.teeth[0], meshes // gearing.teeth[1], meshes, 2 * meshes]
    orders = 2 * np.abs(np.fft.rfft(flat)[:, cycles]) / flat.shape[1]
    per_tooth = np.ptp(error, axis=2).max(axis=1)
    return np.column_stack((np.ptp(flat, axis=1), flat.std(axis=1), per_tooth, orders))


def sample_inputs(rows: int, rng: np.random.Generator) -> Float64s:
    from scipy.stats import qmc, truncnorm

    uniform = qmc.LatinHypercube(len(INPUTS), seed=rng).random(rows)
    inputs: Float64s = truncnorm.ppf(uniform, -3, 3) * np.array(list(INPUTS.values()))
    return inputs


def simulate_outputs(inputs: Float64s, rng: np.random.Generator) -> Iterator[Float64s]:
    """A batch at a time. Each error is its tolerance term plus its process shift."""
    count, gearing = len(TOLERANCES), Gearing()
    errors = inputs[:, :count] + inputs[:, count : 2 * count]
    for start in range(0, len(errors), _BATCH):
        yield summarise(transmission_error(errors[start : start + _BATCH], gearing, rng), gearing)
