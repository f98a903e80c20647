"""The speed of a machine that has no speed sensor, from one window to the next."""

import math

from gearwarden.models.arrays import Float32s, Floats
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.speed import SpeedSearch, measure_speed

_RECHECK_WINDOWS = 256  # between searches while the speed is followed
_HELD_WINDOWS = 16  # between searches where the usual spectrum is too coarse to follow it
_LONGEST_PAUSE = 64  # between searches that find nothing
_MOST_MISSES = 6  # in a row; a faint line is lost in the noise of some windows
_STEADY = 0.01  # change from one search to the next
_LEVEL_CHANGE_DB = 2.5


class SpeedTracker:
    """Following a known speed is cheap. Searching for it is not, and so is rationed."""

    def __init__(self, machine: Machine, plan: BandPlan) -> None:
        self._machine, self._rate = machine, plan.rate
        self._search = SpeedSearch(machine, plan.bin_hz, plan.bins)
        kinds = {machine.channels[i].quantity for i in machine.indices("waveform")}
        self._searchable = machine.speed_span() is not None and kinds != {"current"}
        self._last: float | None = None
        self._held: float | None = None
        self._moving = False
        self._level_db = math.inf  # at the last search
        self._age, self._misses, self._pause = 0, 0, 1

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
            patience = 1 if after_gap or self._misses or self._moving else _HELD_WINDOWS
        else:
            patience = self._pause
        # At twice the speed every line that was followed is still there, but not the level.
        changed = abs(level_db - self._level_db) > _LEVEL_CHANGE_DB
        if self._age >= patience or changed:
            found = measure_speed(self._machine, samples, self._rate)
            finer = found and self._search.follow(psd, found.rpm)
            self._moving = bool(found and abs(found.rpm / (self._last or math.inf) - 1) > _STEADY)
            self._misses = 0 if found else 1 if changed else self._misses + 1
            if found or after_gap or changed or self._misses > _MOST_MISSES:
                self._held = found.rpm if found and not finer else None
            rpm = finer if found else rpm
            self._age, self._level_db = 0, level_db
            self._pause = min(1 + self._misses**2 // 8, _LONGEST_PAUSE)
        rpm = rpm or self._held
        self._last = rpm or self._last
        return rpm
