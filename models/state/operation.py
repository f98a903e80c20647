"""What a machine is doing. It is settled once for each step or row, and all else reads it here."""

from msgspec import Struct

from gearwarden.models.events import OperatingState


class Operation(Struct, frozen=True):
    state: OperatingState
    regime: int | None = None  # the nearest, where the state is "unseen"
    rpm: float | None = None  # only as sensed, or as confirmed by the signal
    # Why the state is "unseen" or "unknown", or what a stop rests on if that is not certain.
    reason: str = ""
    outside_point: bool = False  # it runs, but outside the machine file's [operating_point]
    guessed: bool = False  # a stop that neither a signal nor a baseline bears out
    signalled: bool = False  # a stop that a run or speed signal shows

    @classmethod
    def outside(cls, rpm: float | None) -> "Operation":
        reason = "It runs outside the [operating_point] of its machine file."
        return cls("unknown", rpm=rpm, reason=reason, outside_point=True)

    @property
    def judged(self) -> bool:
        """Whether a baseline can be held against it."""
        return self.state in ("running", "unseen")

    @property
    def running(self) -> bool:
        return self.judged or self.outside_point
