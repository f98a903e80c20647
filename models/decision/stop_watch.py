"""How long a machine has stood, and whether that is too long to believe."""

from gearwarden.models.decision.policy import Policy
from gearwarden.models.events import Condition
from gearwarden.models.state.operation import Operation

ALARM = "long_stop"


class StopWatch:
    """A sensor that has come off looks like a stop, but one that never ends."""

    def __init__(self, policy: Policy, longest_trained: float | None) -> None:
        self._policy = policy
        self._longest = longest_trained or 0.0
        self._seconds: float | None = None
        self.since: float | None = None  # Unix seconds

    def update(self, operation: Operation, time: float | None, seconds: float) -> Condition | None:
        """`seconds` have passed since the last call."""
        if operation.state != "stopped":
            if operation.running and self._seconds is not None:
                self._longest = max(self._longest, self._seconds)
                self._seconds = self.since = None
            return None
        if self._seconds is None:
            self._seconds, self.since = 0.0, time
        self._seconds += seconds
        policy = self._policy
        limit = max(policy.long_stop_seconds, policy.long_stop_factor * self._longest)
        if operation.signalled or self._seconds <= limit:
            return None
        return Condition(
            "info",
            f"The machine seems to have stood for {self._seconds / 3600:.0f} h, far longer than "
            "usual. If it has been running, check that its sensors are in place.",
            {"layer": "sight", "stopped_hours": round(self._seconds / 3600, 1)},
        )
