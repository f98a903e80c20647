"""A machine's trend charts: health, scores and measurements, each against its limits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from gearwarden.models.decision.policy import POLICY
from gearwarden.models.decision.verdict import WARNING_HEALTH
from gearwarden.models.machine.description import Machine
from gearwarden.models.telemetry.channel_range import ChannelRange
from gearwarden.tools.charts.chart import LimitLine, TrendChart
from gearwarden.tools.charts.quantities import PROMINENCE, RMS, Trended, trended_values
from gearwarden.tools.charts.thinning import ABNORMAL, HEALTH, Quantity
from gearwarden.tools.charts.trend import Timeline
from gearwarden.tools.charts.wording import CONTROL_CHARTS, SCORERS, score_name

MOST_CHARTS = 80
MOST_SERIES = 8  # in one chart, each with a colour of its own
OVERVIEW_CHANNELS = 4
# The score on which health rests, for each kind of model.
LEADING_SCORES = tuple(Quantity("score", name) for name in ("rise", "departure", "isolation"))
TRI_CAVEAT = (
    "The as-built Tonal Risk Index (TRI) comes from the gears' tolerances. It is a relative"
    " excitation index, not a noise level. Prominence is measured: how far the mesh tone stands"
    " above the spectrum around it."
)
SCORERS_NOTE = (
    "A score over its limit shows that something has changed. An alarm also needs the change to be"
    " large, lasting and of a kind that damage makes."
)


def overview_quantities(machine: Machine | None) -> set[Quantity]:
    """All that MachineTrends.overview may draw."""
    levels = (Quantity("value", key) for key, one in trended_values(machine).items() if one.overall)
    return {HEALTH, *LEADING_SCORES, *levels}


class MachineTrends:
    """`limits` are the scores' and `ranges` the slow channels'. Both hold from `trained_since`."""

    def __init__(
        self,
        timeline: Timeline,
        machine: Machine | None,
        limits: Mapping[str, float],
        ranges: Mapping[str, ChannelRange],
        trained_since: float | None = None,
    ) -> None:
        self._timeline, self._present = timeline, timeline.trends.quantities
        self._machine, self._limits, self._ranges = machine, limits, ranges
        self._since = trained_since

    def overview(self, blamed: Collection[object] = ()) -> list[TrendChart]:
        """Health, and the evidence that it rests on. `blamed` holds the channels in alarm."""
        leading = [score for score in LEADING_SCORES if score in self._present]
        charts = self.health() + [self._score(score) for score in leading[:1]]
        groups = sorted(self._groups(), key=lambda group: next(iter(group)) not in blamed)
        count = max(2 - len(charts), sum(next(iter(group)) in blamed for group in groups))
        if self._machine and self._machine.kind == "telemetry":
            count = OVERVIEW_CHANNELS
        return charts + [self._measurement(group) for group in groups[:count]]

    def health(self) -> list[TrendChart]:
        if HEALTH not in self._present:
            return []
        series = self._timeline.judgement("health", HEALTH, low_is_bad=True)
        chart = self._timeline.chart("Health", "", [series])
        limits = [LimitLine("warning", WARNING_HEALTH)]
        return [replace(chart, limits=limits, span=(-3, 106), worst="lowest")]

    def measurements(self) -> list[TrendChart]:
        groups = self._groups()
        charts = [self._measurement(group) for group in groups[:MOST_CHARTS]]
        if more := len(groups[MOST_CHARTS:]):
            charts[-1].note += f" There are {more} more charts than a page shows."
        return charts

    def scorers(self) -> list[TrendChart]:
        found = [q.name for q in self._present if q.group == "score"]
        names = [n for n in dict.fromkeys([*SCORERS, *found]) if n not in CONTROL_CHARTS]
        charts = self._scores(names)[:MOST_CHARTS]
        if charts and ABNORMAL in self._present:
            series = self._timeline.judgement("share", ABNORMAL)
            series = replace(series, mean=100 * series.mean, highest=None)
            chart = self._timeline.chart("Windows that meet the alarm's condition", "%", [series])
            charts.append(replace(chart, span=(-4, 104)))
        return charts

    def control_charts(self) -> list[TrendChart]:
        return self._scores(list(CONTROL_CHARTS))

    def _scores(self, names: Sequence[str]) -> list[TrendChart]:
        scores = (Quantity("score", name) for name in names)
        return [self._score(score) for score in scores if score in self._present]

    def _score(self, score: Quantity) -> TrendChart:
        is_rise, limit = score.name == "rise", self._limits.get(score.name)
        series = self._timeline.judgement("score", score)
        chart = self._timeline.chart(score_name(score.name), "dB" if is_rise else "", [series])
        if limit is None:
            return chart
        if is_rise:
            danger = LimitLine("danger, if there is a risk, from", POLICY.danger_db, "danger")
            levels = [LimitLine("warning", limit), danger]
            return replace(chart, limits=[replace(one, since=self._since) for one in levels])
        # A fault can take a score a thousand times past its limit, which would then be lost at 0.
        peaks = series.mean if series.highest is None else series.highest
        steep = limit > 0 and bool((peaks > 30 * limit).any())
        # Past its limit a score says that something has changed, which alone calls nobody.
        return replace(chart, limits=[LimitLine("limit", limit, "info", self._since)], log=steep)

    def _groups(self) -> list[dict[str, Trended]]:
        """The values of each chart, by their keys."""
        values = trended_values(self._machine)
        for quantity in self._present:
            if quantity.group == "value":
                values.setdefault(quantity.name, Trended(quantity.name, quantity.name, "", True))
        groups: dict[tuple[str, str], list[tuple[str, Trended]]] = defaultdict(list)
        for key, value in values.items():
            if Quantity("value", key) in self._present:
                groups[value.title, value.unit].append((key, value))
        return [
            dict(group[first : first + MOST_SERIES])
            for group in groups.values()
            for first in range(0, len(group), MOST_SERIES)
        ]

    def _measurement(self, group: dict[str, Trended]) -> TrendChart:
        (key, first), *others = group.items()
        series = [
            self._timeline.measurement(value.label, Quantity("value", name), value.overall)
            for name, value in group.items()
        ]
        chart = self._timeline.chart(first.title if others else first.name, first.unit, series)
        chart.limits = list(dict.fromkeys(x for value in group.values() for x in value.limits))
        chart.from_zero = first.unit.endswith(RMS.strip())  # or a steady level's scatter fills it
        if trained := self._ranges.get(key):
            chart.trained = trained.trained_low, trained.trained_high
            levels = ("warning under", trained.warning_low), ("warning over", trained.warning_high)
            chart.limits += [
                LimitLine(label, x, since=self._since) for label, x in levels if x is not None
            ]
        return chart


def gear_rows(machine: Machine, latest: Mapping[Quantity, float]) -> list[tuple[str, ...]]:
    """Each gear pair: its name, teeth, as-built TRI and measured mesh prominence."""
    rows: list[tuple[str, ...]] = []
    for pair in machine.gear_pairs:
        prominence = latest.get(Quantity("value", f"{pair.name}.{PROMINENCE}"))
        tri = "not given" if pair.tri is None else f"{pair.tri:.2f}"
        measured = "not measured" if prominence is None else f"{prominence:.1f} dB"
        rows.append((pair.name, "{}:{}".format(*pair.teeth), tri, measured))
    return rows
