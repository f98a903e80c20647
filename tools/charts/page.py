"""One self-contained HTML file made of text, tables and charts.

    write_page(path, "Pump 3", [
        Section("", [Banner("warning", "Outer race of the drive-end bearing", "Plan a repair.")]),
        Section("Scores", ["A paragraph.", Facts({"Windows": 1200}), chart, Beside([a, b])]),
        Section("Files", [Table(["File", "RMS"], [["a.csv", 0.1234567]]), Note("Small print.")]),
    ])

A chart is one of chart.py's, or for statistics a plotly figure: a dictionary with "data" and
"layout", which adds plotly's 5 MB to the page. All text is shown as text, in figures too, where
"\\n" breaks a line. Only plotly's hovertemplate and texttemplate are left as markup, so keep names
from files out of those.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import Literal

from jinja2 import Environment, StrictUndefined

from gearwarden.models.decision.verdict import Standing
from gearwarden.tools.charts.chart import Chart, encode
from gearwarden.tools.charts.figure import Figure, drawable, plotly_script

ASSETS = files("gearwarden.tools.charts") / "assets"
_SCRIPTS = ("plot.js", "trend_plot.js", "spectrum_plot.js", "signal_plots.js")

Tone = Literal["good", "neutral", "info", "warning", "danger"]
# Green is for an all-clear alone.
TONES: dict[Standing, Tone] = {
    "danger": "danger",
    "warning": "warning",
    "not_judged": "neutral",
    "suspect": "warning",
    "learning": "neutral",
    "stopped": "neutral",
    "healthy": "good",
}


@dataclass(frozen=True)
class Banner:
    tone: Tone
    headline: str
    detail: str = ""
    standing: Standing | None = None  # on the one that gives the page's verdict


@dataclass(frozen=True)
class Pill:
    """A coloured word in a table."""

    tone: Tone
    text: str


@dataclass(frozen=True)
class Titled:
    """A table's cell of a few bold words, and smaller ones under them."""

    title: str
    detail: str = ""


@dataclass(frozen=True)
class Facts:
    """A few labelled figures, side by side."""

    values: Mapping[str, object]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class PeriodForm:
    """On a page that the console serves: the way back, and the choice of another period."""

    first: date
    last: date
    zone: str


@dataclass(frozen=True)
class Beside:
    """Items side by side where the screen is wide enough."""

    items: Sequence[object]


@dataclass(frozen=True)
class Section:
    heading: str
    items: Sequence[object]  # paragraphs (str), charts and the classes above


def write_page(path: Path, title: str, sections: Sequence[Section], subtitle: str = "") -> None:
    path.write_text(render_page(title, sections, subtitle), encoding="utf-8", errors="replace")


def render_page(title: str, sections: Sequence[Section], subtitle: str = "") -> str:
    """A page with no chart has no script."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": _cell, "json": _json, "kind": _kind}
    kinds = _kinds(item for section in sections for item in section.items)
    scripts = [chart_script()] if "Chart" in kinds else []
    if "dict" in kinds:
        scripts += [plotly_script().read_text("utf-8"), _asset("plotly_figures.js")]
    return environment.from_string(_asset("page.html")).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        style=_asset("style.css"),
        scripts=scripts,
    )


@cache
def chart_script() -> str:
    """It defines drawChart and zoomTime, and keeps its other names to itself."""
    return "(() => {\n" + "".join(map(_asset, _SCRIPTS)) + "})();\n"


def _kind(item: object) -> str:
    return "Chart" if isinstance(item, Chart) else type(item).__name__


def _kinds(items: Iterable[object]) -> set[str]:
    nested = (_kinds(item.items) if isinstance(item, Beside) else {_kind(item)} for item in items)
    return set().union(*nested)


def _asset(name: str) -> str:
    return (ASSETS / name).read_text("utf-8")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        if math.isnan(number):
            return "–"
        return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
    return "–" if value is None else str(value)


def _json(chart: Chart | Figure) -> str:
    """JSON that cannot end the script element that holds it."""
    plain = chart if isinstance(chart, Chart) else drawable(chart)
    return encode(plain).decode().replace("<", "\\u003c")
