"""The speed of a machine that has no speed sensor, from one window to the next."""

import math

from gearwarden.models.arrays import Float32s, Floats
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.speed import SpeedSearch, measure_speed

_RECHECK_WINDOWS = 256  # between searches while the speed is followed
_HELD_WINDOWS = 8  # between searches where the usual spectrum is too coarse to follow it
_LONGEST_PAUSE = 64  # between searches that find nothing
_LEVEL_CHANGE_DB = 2.5


class SpeedTracker:
    """Following a known speed is cheap. Searching for it is not, and so is rationed."""

    def __init__(self, machine: Machine, plan: BandPlan) -> None:
        self._machine, self._rate = machine, plan.rate
        self._search = SpeedSearch(machine, plan.bin_hz, plan.bins)
        self._searchable = machine.speed_span() is not None
        self._last: float | None = None
        self._held: float | None = None
        self._level_db = math.inf  # at the last search
        self._age, self._pause = 0, 1

    def rpm(self, samples: Float32s, psd: Floats, power: float, after_gap: bool) -> float | None:
        """None unless the signal confirms it. `power` is that of all channels."""
        if not self._searchable or not 0 < power < math.inf:
            return None
        rpm = self._search.follow(psd, self._last) if self._last else None
        level_db = 10 * math.log10(power)
        self._age += 1
        if rpm:
            patience, self._held = _RECHECK_WINDOWS, None
        elif self._held:
            patience = 1 if after_gap else _HELD_WINDOWS
        else:
            patience = self._pause
        # At twice the speed every line that was followed is still there, but not the level.
        if self._age >= patience or abs(level_db - self._level_db) > _LEVEL_CHANGE_DB:
            found = measure_speed(self._machine, samples, self._rate)
            finer = found and self._search.follow(psd, found.rpm)
            self._held = found.rpm if found and not finer else None
            rpm = finer if found else rpm
            self._age, self._level_db = 0, level_db
            self._pause = 1 if rpm or found else min(2 * self._pause, _LONGEST_PAUSE)
        rpm = rpm or self._held
        self._last = rpm or self._last
        return rpm
