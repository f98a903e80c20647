"""How long slow values may stay away before they count as stale."""

LEAST_STALE_SECONDS = 30.0
FIRST_ROW_SECONDS = 900.0  # values may be this slow, until their own interval is known
MISSED_ROWS = 5


class RowInterval:
    """Learns how often something reports. `fixed` is the interval, where we set it ourselves."""

    def __init__(self, fixed: float = 0.0) -> None:
        self._fixed = fixed
        self._longest: float | None = None

    def note(self, seconds: float, after_outage: bool) -> None:
        if after_outage:  # which must not teach too much patience
            seconds = min(seconds, FIRST_ROW_SECONDS / MISSED_ROWS)
        # The longest recent interval, so that rows sent in bursts are not taken for a hang.
        self._longest = max(seconds, 0.99 * (self._longest or 0.0))

    def stale_after(self) -> float:
        usual = self._fixed or self._longest
        return max(LEAST_STALE_SECONDS, MISSED_ROWS * usual) if usual else FIRST_ROW_SECONDS
