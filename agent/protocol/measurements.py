"""The messages that carry measurements: trends and spectra."""

from typing import Literal

from gearwarden.agent.protocol.base import Report
from gearwarden.models.events import OperatingState
from gearwarden.models.spectra import Spectra


class Trend(Report, frozen=True, kw_only=True):
    """The windows of one period, summarised. `time` is the period's end."""

    id: str  # unique, and the same when sent again
    windows: int
    state: OperatingState  # "running" if it ran at all, else the commonest; the means are of that
    regime: int | None = None
    rpm: float | None = None
    health: float | None = None
    abnormal_share: float = 0.0
    scores: dict[str, float] = {}
    peak_scores: dict[str, float] = {}
    values: dict[str, float] = {}
    model: str | None = None


class SpectraReport(Report, frozen=True, kw_only=True):
    id: str
    cause: Literal["periodic", "alarm", "capture"]
    spectra: Spectra
    capture: str | None = None  # the waveform kept at the same moment
