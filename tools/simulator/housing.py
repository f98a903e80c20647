"""The way from the forces to one sensor: resonances, then the sensor's own quantity and noise."""

import math

import numpy as np

from gearwarden.kernels.lanes import LANES
from gearwarden.kernels.synthesis import PASS_EDGE, STEP, add_noise, add_ringing
from gearwarden.models.arrays import Float32s, Float64s

# Each mode: Hz, damping ratio, its peak gain on steady forces, how loudly an impact rings it.
HOUSING_MODES = (
    (310.0, 0.05, 1.5, 0.05),
    (870.0, 0.04, 2.0, 0.25),
    (1750.0, 0.04, 2.0, 0.6),
    (3400.0, 0.04, 2.0, 1.0),
    (6100.0, 0.03, 1.5, 0.8),
    (11500.0, 0.03, 1.5, 0.6),
)
DRIVELINE_MODES = ((42.0, 0.06, 4.0, 0.03), (165.0, 0.04, 2.0, 0.06), (340.0, 0.04, 1.0, 0.1))
BUILD_SPREAD = 0.05  # of the resonant frequencies, between machines of one type

FRICTION_DENSITY = 0.008  # m/s² per √Hz, at nominal speed and rated load
SENSOR_DENSITY = 0.0004
TORQUE_RIPPLE = 0.004  # share of rated torque for each m/s² at the housing
INTEGRATOR_HZ = 2.0
POOL_SIZE = 1 << 18

# Unit: how many of it make the SI unit, and how often acceleration is integrated to reach it.
MOTION_UNITS = {
    "g": (1 / 9.80665, 0),
    "mg": (1e3 / 9.80665, 0),
    "m/s": (1.0, 1),
    "mm/s": (1e3, 1),
    "in/s": (1 / 0.0254, 1),
    "mm": (1e3, 2),
    "um": (1e6, 2),
    "µm": (1e6, 2),
}


def is_torque(unit: str) -> bool:
    return "".join(filter(str.isalpha, unit)) == "Nm"


class Noise:
    """White Gaussian noise whose level follows the knots."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._pool = rng.standard_normal(POOL_SIZE, np.float32)
        self._pool -= self._pool.mean()

    def add(self, out: Float32s, levels: Float64s) -> None:
        offsets = self._rng.integers(POOL_SIZE - STEP, size=2 * levels.size)
        add_noise(out, levels, self._pool, offsets)


class Housing:
    """Any unit that is not known as motion or torque is given acceleration in m/s²."""

    def __init__(
        self, unit: str, rate: float, rated_torque: float, build: np.random.Generator
    ) -> None:
        self.torque = is_torque(unit)
        self._rate = rate
        self._scale, integrations = MOTION_UNITS.get(unit, (1.0, 0))
        if self.torque:
            self._scale = TORQUE_RIPPLE * rated_torque
        self._integrators = np.zeros((integrations, 2))
        modes = []
        for hz, damping, gain, ring in DRIVELINE_MODES if self.torque else HOUSING_MODES:
            angle = math.tau * hz * build.lognormal(0, BUILD_SPREAD) / rate
            radius, presence = math.exp(-damping * angle), build.uniform(0.7, 1.3)
            # The kernel's resonator rings with amplitude 2 and peaks at 2 / (1 - radius²).
            weights = presence * gain * (1 - radius**2) / 2, presence * ring / 2
            if angle < math.tau * PASS_EDGE:
                modes.append((2 * radius * math.cos(angle), -(radius**2), *weights))
        self._modes = np.array(modes + [(0.0,) * 4] * (LANES - len(modes))).T.copy()
        self._ringing = np.zeros((2, LANES))

    def measure(
        self, force: Float32s, strikes: Float32s, friction: Float64s, noise: Noise, floor: float
    ) -> Float32s:
        """The vibration that the sensor reports. `friction` and `floor` scale the two noises."""
        root_band = math.sqrt(self._rate / 2)
        # The trace of noise that stays keeps the resonators clear of slow, denormal numbers.
        noise.add(force, (friction + 1e-6) * (FRICTION_DENSITY * root_band))
        out = force.copy()
        add_ringing(out, force, strikes, self._modes, self._ringing)
        noise.add(out, np.full(friction.size, floor * SENSOR_DENSITY * root_band))
        if self._integrators.size:
            out = self._integrate(out)
        out *= np.float32(self._scale)
        return out

    def _integrate(self, acceleration: Float32s) -> Float32s:
        from scipy.signal import sosfilt  # a second to import, and few sensors need it

        leak = math.exp(-math.tau * INTEGRATOR_HZ / self._rate)
        # Al-Alaoui's blend of the rectangle and trapezium rules is true to 2% up to Nyquist.
        section = [7 / 8 / self._rate, 1 / 8 / self._rate, 0, 1, -leak, 0]
        sections = np.tile(section, (len(self._integrators), 1))
        out, self._integrators = sosfilt(sections, acceleration, zi=self._integrators)
        return np.asarray(out, np.float32)
