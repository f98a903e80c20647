"""Which trends a machine has, with their names, units and limits."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.measure.velocity import zone_limits
from gearwarden.models.vibration.rise import DANGER_DB
from gearwarden.tools.charts.figure import Figure
from gearwarden.tools.charts.thinning import PEAK, SCORE
from gearwarden.tools.charts.trend import Limit, Timeline
from gearwarden.tools.charts.wording import CONTROL_CHARTS, SCORERS, score_name

MOST_CHARTS = 80
PROMINENCE = "mesh_prominence_db"
TRI_CAVEAT = (
    "The as-built Tonal Risk Index (TRI) comes from the gears' tolerances. It is a relative"
    " excitation index, not a noise level. Prominence is measured: how far the mesh tone stands"
    " above the spectrum around it."
)
SCORERS_NOTE = (
    "A score over its limit shows that something has changed. An alarm also needs the change to be"
    " large, lasting and of a kind that damage makes. The rise is the worst band's, adjusted for"
    " the overall level; an alarm's words give the band's own rise and adjust the limit instead."
)
# Title and unit of what each waveform channel or gear pair trends. None takes the channel's unit.
_QUANTITIES: dict[str, tuple[str, str | None]] = {
    "rms": ("Overall level", None),
    "velocity_mm_s": ("Velocity", "mm/s RMS"),
    "kurtosis": ("Kurtosis", ""),
    "crest_factor": ("Crest factor", ""),
    PROMINENCE: ("Mesh tone prominence", "dB"),
}


class MachineTrends:
    """`limits` are the scorers'; they are drawn from `limits_since` on."""

    def __init__(
        self,
        timeline: Timeline,
        machine: Machine | None,
        limits: Mapping[str, float],
        limits_since: float | None = None,
    ) -> None:
        self._timeline, self._trends = timeline, timeline.trends
        self._machine, self._limits, self._since = machine, limits, limits_since
        self._channels = {channel.name: channel for channel in machine.channels} if machine else {}

    def overview(self) -> list[Figure]:
        """Health, and the evidence that it rests on."""
        leading = [name for name in ("rise", "departure", "isolation") if self._has(SCORE + name)]
        figures = self._health() + [self._scorer(name) for name in leading[:1]]
        return (figures + self.measurements(2 - len(figures)))[:2]

    def measurements(self, most: int = MOST_CHARTS) -> list[Figure]:
        groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for name in self._trends.columns:
            if not name.startswith((SCORE, PEAK)) and name not in ("health", "abnormal_share"):
                title, unit, label = self._describe(name)
                groups[title, unit][label] = name
        order = [title for title, _ in _QUANTITIES.values()]
        ranked = sorted(groups, key=lambda g: order.index(g[0]) if g[0] in order else len(order))
        return [
            self._timeline.figure(
                title if len(groups[title, unit]) > 1 else _with_label(title, *groups[title, unit]),
                unit,
                {label: self._trends.mean(name) for label, name in groups[title, unit].items()},
                self._value_limits(list(groups[title, unit].values())),
                # From zero, or a steady level's scatter would fill the chart.
                rangemode="tozero" if unit.endswith("RMS") else "normal",
            )
            for title, unit in ranked[:most]
        ]

    def scorers(self) -> list[Figure]:
        names = [name for name in self._score_names() if name not in CONTROL_CHARTS]
        figures = [self._scorer(name) for name in names[:MOST_CHARTS]]
        if figures and self._has("abnormal_share"):
            share = {"abnormal": 100 * self._trends.mean("abnormal_share")}
            title = "Windows that meet the alarm's condition"
            figures.append(self._timeline.figure(title, "%", share, range=[-4, 104]))
        return figures

    def control_charts(self) -> list[Figure]:
        return [self._scorer(name) for name in CONTROL_CHARTS if self._has(SCORE + name)]

    def _score_names(self) -> list[str]:
        names = [n.removeprefix(SCORE) for n in self._trends.columns if n.startswith(SCORE)]
        return [name for name in SCORERS if name in names] + [n for n in names if n not in SCORERS]

    def _has(self, name: str) -> bool:
        return name in self._trends.columns

    def _health(self) -> list[Figure]:
        if not self._has("health"):
            return []
        trends = self._trends
        return [
            self._timeline.figure(
                "Health",
                "",
                {"health": trends.mean("health")},
                [Limit("warning", 50), Limit("danger", 10, "danger")],
                {"lowest": trends.lowest("health")} if trends.stride > 1 else None,
                range=[-3, 106],
            )
        ]

    def _scorer(self, name: str) -> Figure:
        trends = self._trends
        mean = trends.mean(SCORE + name)
        peak = trends.highest(PEAK + name if self._has(PEAK + name) else SCORE + name)
        limit = self._limits.get(name)
        label = "warning" if name == "rise" else "limit"
        limits = [] if limit is None else [Limit(label, limit, since=self._since)]
        if name == "rise":
            limits.append(Limit("danger", DANGER_DB, "danger"))
        # A fault can take a score a thousand times past its limit, which would then be lost at 0.
        steep = name != "rise" and limit is not None and limit > 0 and (peak > 30 * limit).any()
        if steep and limit:
            mean, peak = np.maximum(mean, limit / 100), np.maximum(peak, limit / 100)
        return self._timeline.figure(
            score_name(name),
            "dB" if name == "rise" else "",
            {"mean": mean},
            limits,
            None if np.allclose(mean, peak, equal_nan=True) else {"peak": peak},
            **({"type": "log", "dtick": 1, "minexponent": 3} if steep else {}),
        )

    def _describe(self, name: str) -> tuple[str, str, str]:
        """The chart's title, its unit and the line's label."""
        if channel := self._channels.get(name):
            return name, channel.unit, name
        source, _, quantity = name.rpartition(".")
        if quantity not in _QUANTITIES:
            title, unit = {"rpm": ("Speed", "rpm"), "load": ("Load", "")}.get(name, (name, ""))
            return title, unit, title
        title, fixed_unit = _QUANTITIES[quantity]
        measured = self._channels[source].unit if source in self._channels else ""
        pairs = self._machine.gear_pairs if self._machine and quantity == PROMINENCE else ()
        tri = next((pair.tri for pair in pairs if pair.name == source), None)
        label = source if tri is None else f"{source} (as-built TRI {tri:.2f})"
        return title, f"{measured} RMS".strip() if fixed_unit is None else fixed_unit, label

    def _value_limits(self, names: list[str]) -> list[Limit]:
        zones = self._machine and zone_limits(self._machine)
        if zones and names[0].endswith(".velocity_mm_s"):
            return [Limit("zone C from", zones[1]), Limit("zone D from", zones[2], "danger")]
        channels = (
            self._channels.get(n) or self._channels.get(n.removesuffix(".rms")) for n in names
        )
        return [limit for channel in channels if channel for limit in _safety_limits(channel)]


def gear_rows(machine: Machine, latest: Mapping[str, float]) -> list[tuple[str, str, str, str]]:
    """Each gear pair: its name, teeth, as-built TRI and measured mesh prominence."""
    rows = []
    for pair in machine.gear_pairs:
        prominence = latest.get(f"{pair.name}.{PROMINENCE}")
        tri = "not given" if pair.tri is None else f"{pair.tri:.2f}"
        measured = "not measured" if prominence is None else f"{prominence:.1f} dB"
        rows.append((pair.name, "{}:{}".format(*pair.teeth), tri, measured))
    return rows


def _with_label(title: str, label: str) -> str:
    return title if label == title else f"{title}, {label}"


def _safety_limits(channel: Channel) -> list[Limit]:
    bounds = (("low", channel.low), ("high", channel.high))
    return [Limit(f"{channel.name} {side}", x, "danger") for side, x in bounds if x is not None]
