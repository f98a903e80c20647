"""What one step of waveforms, or one row of slow values, shows. Nothing here is a judgement."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, Literal

from msgspec import Struct

from gearwarden.models.decision.limits import Breach
from gearwarden.models.diagnosis.results import Fault, Finding
from gearwarden.models.events import Severity
from gearwarden.models.state.operation import Operation

BEARING_FAULTS: set[Fault] = {"outer_race", "inner_race", "rolling_element", "cage", "bearing"}
# Broken metal and burnt windings get worse by themselves. Unbalance or cavitation need not.
DAMAGE: set[Fault] = {*BEARING_FAULTS, "gear_local", "rotor_bar", "stator_winding"}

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
    collapsed: bool = False  # under half of its lowest trained value


class RowEvidence(Struct, frozen=True):
    """From one row of slow values."""

    operation: Operation
    sensors: SensorChecks
    compared: bool  # a model was held against the row, so no departure means none
    departure: Departure | None = None
    scores: dict[str, float] = {}
    # Channels that are still on their way up after a start or a change of duty.
    building_up: frozenset[str] = frozenset()


class ChannelRise(Struct, frozen=True):
    """One waveform against its healthy ceiling, in dB, as the median of the last steps."""

    channel: str
    band_db: float  # of the band or line that has risen most
    overall_db: float
    slight_db: float = 0.0  # by how much it leads the bands that could matter with no other sign
    column: int = 0  # that band's, in the BandPlan
    fallen_since_db: float = 0.0  # how far under that median the band is in this step
    usual_db: float = 0.0  # the overall level against its typical value, not its ceiling
    reshaped: bool = False  # much of the spectrum has fallen away at an unchanged speed
    impacts: float = 1.0  # the kurtosis of nearly every recent step, over its healthy ceiling
    growing: bool = False
    mm_s: float = 0.0
    negligible: bool = False  # under the machine file's least amplitude


class Rise(Struct, frozen=True):
    channels: list[ChannelRise]  # those that could be judged
    steps: int  # behind the medians
    resembles_fault: bool = False  # the LSTM was taught this very thing
    known: bool = True  # the ceilings are trained, and no generous guess for an unseen duty
    duty_db: float = 0.0  # the healthy overall level in this duty, which says how hard it works


class Defect(Struct, frozen=True):
    """A fault that two recent diagnoses named, and that training did not show."""

    finding: Finding
    seconds: float = 0.0  # of running since it was first named
    grown_db: float = 0.0  # since then; negative if it fades

    @property
    def is_damage(self) -> bool:
        return self.finding.fault in DAMAGE


class Symptom(Struct, frozen=True):
    """One figure of a motor's current, against the level from which it names a fault."""

    channel: str
    excess_db: float
    finding: Finding | None = None  # once it is over that level
    lasted: float = 1.0  # the share of the step for which it was


class Evidence(Struct, kw_only=True):
    """All that bears on one alarm at one moment, for waveforms and for slow values."""

    operation: Operation
    breaches: Sequence[Breach] = ()
    unsound: Set[str] = frozenset()  # channels whose quiet would prove nothing
    compared: bool = False  # a baseline was held against it
    rise: Rise | None = None
    defects: Sequence[Defect] = ()  # strongest first
    diagnosed: bool = False  # a recent diagnosis exists, so no defect means none
    symptoms: Sequence[Symptom] = ()
    departure: Departure | None = None
    negligible: bool = False  # the departure is under the machine file's least amplitude
    drives: Set[str] = frozenset()
    building_up: Set[str] = frozenset()
    steps: float = 1.0  # how many steps this one is worth, if it is long or follows a start

    def findings(self) -> list[Finding]:
        symptoms = sorted(self.symptoms, key=lambda symptom: -symptom.excess_db)
        named = [symptom.finding for symptom in symptoms if symptom.finding]
        return named + [defect.finding for defect in self.defects]
