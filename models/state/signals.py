"""What a machine's run and speed signals say, for training and for judging alike."""

from collections import deque

from gearwarden.models.measure.features import Measurement

STOP_SPEED_SHARE = 0.05  # of the slowest speed at which it works
STEADY_SPEED = 0.05  # change from one step to the next
_STEADY_DB = 3.0
_SETTLE_STEPS = 5
_MOST_SETTLE_STEPS = 30  # a machine that never settles must still be judged


def signals_running(measurement: Measurement, working_rpm: float | None) -> bool | None:
    """None where there is no such signal, or it is stale. A run signal has the last word."""
    if measurement.run is not None:
        return measurement.run
    if measurement.rpm_is_sensed:
        return (measurement.rpm or 0) > STOP_SPEED_SHARE * (working_rpm or 0)
    return None


def speed_jumped(rpm: float | None, before: float | None) -> bool:
    return bool(rpm and before and abs(rpm / before - 1) > STEADY_SPEED)


class Settler:
    """After a start or a change of speed, waits for level and speed to hold still."""

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=_SETTLE_STEPS)
        self._waited: int | None = None
        self._rpm: float | None = None

    def stopped(self) -> None:
        self._levels.clear()
        # The wait adds up over runs that are too short to settle.
        self._waited, self._rpm = self._waited or 0, None

    def is_settling(self, level: float, rpm: float | None, after_gap: bool) -> bool:
        before, self._rpm = self._rpm, rpm
        if after_gap:
            self._waited = None  # a snapshot comes long after the start that it follows
        elif speed_jumped(rpm, before):
            self._levels.clear()
            self._waited = self._waited or 0
        if self._waited is None:
            return False
        self._waited += 1
        self._levels.append(level)
        full = len(self._levels) == _SETTLE_STEPS
        if full and max(self._levels) - min(self._levels) < _STEADY_DB:
            self._waited = None
            return False
        return self._waited <= _MOST_SETTLE_STEPS
