"""What one step of waveforms, or one row of slow values, shows. Nothing here is a judgement."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from gearwarden.models.events import Severity
from gearwarden.models.state.operation import Operation

SensorFaultKind = Literal[
    "flat_line", "non_finite", "clipping", "bias_drift", "faint", "out_of_range"
]


class SensorFault(Struct, frozen=True):
    fault: SensorFaultKind
    message: str
    severity: Severity = "warning"
    at_once: bool = False  # it has been waited for already, so no further steps are needed
    details: dict[str, Any] = {}  # for the event; nothing is decided by these


# By channel name. None is a sensor seen to be sound; one of which nothing was learned is absent.
SensorChecks = Mapping[str, SensorFault | None]


class Departure(Struct, frozen=True):
    """A slow value outside the range that it kept in training."""

    channel: str
    harmful: bool  # far enough to matter, in the direction that harms
    message: str
    fault: str | None = None  # such as "high winding"; another name is news to an active alarm
    details: dict[str, Any] = {}  # for the event; nothing is decided by these


class RowEvidence(Struct, frozen=True):
    """From one row of slow values."""

    operation: Operation
    sensors: SensorChecks
    compared: bool  # a model was held against the row, so no departure means none
    departure: Departure | None = None
    scores: dict[str, float] = {}
    # Channels that are still on their way up after a start or a change of duty.
    building_up: frozenset[str] = frozenset()
