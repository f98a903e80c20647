"""A chart against time, with its limits, regimes and alarms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby
from typing import Any, Literal

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.events import iso_time
from gearwarden.tools.charts.figure import GREY, PALETTE, SEVERITY_COLOURS, Figure, axis, rounded
from gearwarden.tools.charts.thinning import Trends

HEIGHT = 250
MOST_MARKS = 60
GAP_FACTOR = 5  # a pause this many times the usual one is drawn as a break
FEW_POINTS = 60
_BAND_COLOURS = {
    "stopped": "#aab2bd",
    "settling": "#d3d8df",
    "unknown": "#d3d8df",
    "unseen": "#e9c46a",
}
_REGIME_COLOURS = ("#9cc3ef", "#8fd3c7", "#c3aced", "#e8aed0", "#bcd68f", "#9bd7ea")


@dataclass(frozen=True)
class Limit:
    label: str
    value: float
    severity: str = "warning"
    since: float | None = None


@dataclass(frozen=True)
class Mark:
    time: float
    severity: str
    text: str


class Timeline:
    """The time axis that a set of charts share.

    "local" is the reader's own time zone, and "seconds" and "rows" are for recordings with no time.
    """

    def __init__(
        self,
        trends: Trends,
        clock: Literal["local", "utc", "seconds", "rows"],
        marks: Sequence[Mark] = (),
    ) -> None:
        self.trends, self._clock = trends, clock
        times = trends.times
        self._marks = [m for m in marks if len(times) and m.time >= times[0]][-MOST_MARKS:]
        pauses = np.diff(times)
        usual = float(np.percentile(pauses, 90)) if len(pauses) else 1.0
        self._breaks = np.flatnonzero(pauses > GAP_FACTOR * usual) + 1
        self._x = self._positions(np.insert(times, self._breaks, times[self._breaks - 1]))

    def figure(
        self,
        title: str,
        unit: str,
        series: Mapping[str, Float64s],
        limits: Sequence[Limit] = (),
        faint: Mapping[str, Float64s] | None = None,
        **y_axis: Any,
    ) -> Figure:
        """`faint` lines, such as peaks, lie behind the others."""
        mode = "lines+markers" if self.trends.count < FEW_POINTS else "lines"
        common: dict[str, Any] = {"x": self._x, "mode": mode, "marker": {"size": 4}}
        common["showlegend"] = len(series) > 1 or bool(faint)
        traces = [
            {**common, "name": name, "y": self._broken(y), "line": {"color": GREY, "width": 1}}
            | {"opacity": 0.6}
            for name, y in (faint or {}).items()
        ]
        traces += [
            {**common, "name": name, "y": self._broken(y), "line": {"color": colour, "width": 1.7}}
            for (name, y), colour in zip(series.items(), cycle(PALETTE))
        ]
        traces += [*map(self._limit, limits), *self._bands(), *self._alarms()]
        dated = self._clock in ("local", "utc")
        x_title = {"local": "", "utc": "UTC", "seconds": "seconds of signal", "rows": "row"}[
            self._clock
        ]
        layout: dict[str, Any] = {
            "title": {"text": title},
            "height": HEIGHT,
            "hovermode": "x",
            "meta": {"buttons": True},
            "xaxis": axis(x_title, type="date" if dated else "linear", showgrid=False),
            "yaxis": axis(unit, domain=[0.07, 1], hoverformat=".4~g", **y_axis),
            "yaxis2": {"domain": [0, 0.05], "visible": False, "fixedrange": True},
            "yaxis3": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        }
        layout["xaxis"]["anchor"] = "y2"
        return {"data": traces, "layout": layout}

    def _positions(self, times: Any) -> list[Any]:
        if self._clock == "utc":
            return [iso_time(moment).removesuffix("Z") for moment in times]
        # plotly.js shows milliseconds since 1970 in the browser's time zone.
        scale, digits = (1000, None) if self._clock == "local" else (1, 3)
        return [round(scale * float(moment), digits) for moment in times]

    def _broken(self, values: Float64s) -> Float64s:
        return rounded(np.insert(values, self._breaks, np.nan))

    def _limit(self, limit: Limit) -> dict[str, Any]:
        first, last = self.trends.times[[0, -1]]
        colour = SEVERITY_COLOURS[limit.severity]
        return {
            "x": self._positions([min(max(first, limit.since or first), last), last]),
            "y": [limit.value] * 2,
            "mode": "lines+text",
            "text": [f" {limit.label} {limit.value:.3g}", ""],
            "textposition": "top right",
            "textfont": {"color": colour, "size": 10.5},
            "line": {"color": colour, "width": 1, "dash": "dash"},
            "cliponaxis": False,
            "hoverinfo": "skip",
            "showlegend": False,
        }

    def _bands(self) -> list[dict[str, Any]]:
        """A strip under the chart that shows the operating state."""
        times, breaks = self.trends.times, set(self._breaks.tolist())
        unbroken = np.searchsorted(self._breaks, np.arange(len(times)), "right")
        spans: dict[str, list[Any]] = {}
        first = 0
        for (label, _), run in groupby(zip(self.trends.bands, unbroken, strict=True)):
            last = first + len(list(run)) - 1
            start = first if first in breaks else max(first - 1, 0)
            spans.setdefault(label, []).extend([*self._positions(times[[start, last]]), None])
            first = last + 1
        return [
            {
                "name": label,
                "x": x,
                "y": [0] * len(x),
                "yaxis": "y2",
                "mode": "lines",
                "line": {"color": _band_colour(label), "width": 6},
                "hoverinfo": "skip",
            }
            for label, x in sorted(spans.items())[:70]
        ]

    def _alarms(self) -> list[dict[str, Any]]:
        if not self._marks:
            return []
        colours = [SEVERITY_COLOURS[mark.severity] for mark in self._marks]
        return [
            {
                "x": self._positions([mark.time for mark in self._marks]),
                "y": [1] * len(colours),
                "yaxis": "y3",
                "mode": "markers",
                "marker": {"symbol": "triangle-down", "size": 10, "color": colours},
                "text": [mark.text for mark in self._marks],
                "hoverinfo": "text",
                "cliponaxis": False,
                "showlegend": False,
            }
        ]


def _band_colour(label: str) -> str:
    number = label.removeprefix("regime ")
    regime = int(number) if number.isdecimal() else 0
    return _BAND_COLOURS.get(label, _REGIME_COLOURS[regime % len(_REGIME_COLOURS)])
