"""The messages that carry measurements: trends and spectra."""

from typing import Literal

from gearwarden.agent.protocol.base import Report
from gearwarden.models.events import OperatingState
from gearwarden.models.spectra import Spectra

MOST_VALUES = 2000  # in one trend
RESTING = ("stopped", "settling")  # in any other state the machine is taken to run


class Trend(Report, frozen=True, kw_only=True):
    """The windows of one period, summarised. `time` is the period's end.

    If the machine ran at all, the means and `lowest` are of its running. Fields that may be None
    or empty were absent in the first release.
    """

    id: str  # unique, and the same when sent again
    windows: int
    state: OperatingState  # the commonest while it ran; if it never did, the commonest of all
    regime: int | None = None
    rpm: float | None = None
    health: float | None = None
    lowest_health: float | None = None
    abnormal_share: float = 0.0
    running_share: float | None = None  # of the windows
    judged_share: float | None = None  # those in which it ran and could be judged in full
    scores: dict[str, float] = {}
    peak_scores: dict[str, float] = {}
    values: dict[str, float] = {}
    # The extremes of each value, in the order of sorted(values): names would double the traffic.
    lowest: list[float] = []
    highest: list[float] = []  # of every window, since a stalled motor can overheat
    left_out: int = 0  # values for which the packet had no room
    model: str | None = None

    def __post_init__(self) -> None:
        if {len(self.lowest), len(self.highest)} not in ({0}, {len(self.values)}):
            raise ValueError("lowest and highest need one number for each of the values")

    def extremes(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest of each value; empty in a trend of the first release."""
        pairs = zip(self.lowest, self.highest, strict=True)
        return dict(zip(sorted(self.values), pairs, strict=False))


class SpectraReport(Report, frozen=True, kw_only=True):
    version: Literal[1, 2] = 2  # type: ignore[assignment]
    id: str
    cause: Literal["periodic", "alarm", "capture"]
    spectra: Spectra
    capture: str | None = None  # the waveform kept at the same moment
