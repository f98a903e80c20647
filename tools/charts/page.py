"""One self-contained HTML file made of text, tables and charts.

    write_page(path, "Pump 3", [
        Section("", [Verdict("warning", "Outer race of the drive-end bearing", "Plan a repair.")]),
        Section("Scores", ["A paragraph.", Facts({"Windows": 1200}), figure, Row([left, right])]),
        Section("Files", [Table(["File", "RMS"], [["a.csv", 0.1234567]]), Note("Small print.")]),
    ])

A figure is a plotly figure or a dictionary with "data" and "layout". All text is shown as text,
in figures too, where "\\n" breaks a line. Only a hovertemplate or texttemplate is left as markup,
so keep names from files out of those.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, StrictUndefined

from gearwarden.tools.charts.figure import drawable, encode, plotly_script

ASSETS = files("gearwarden.tools.charts") / "assets"


@dataclass(frozen=True)
class Verdict:
    """A coloured banner."""

    level: Literal["good", "info", "warning", "danger"]
    headline: str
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
class Row:
    """Items side by side where the screen is wide enough."""

    items: Sequence[object]


@dataclass(frozen=True)
class Section:
    heading: str
    items: Sequence[object]  # paragraphs (str), figures and the classes above


def write_page(path: Path, title: str, sections: Sequence[Section], subtitle: str = "") -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": _cell, "figure": _figure, "kind": lambda x: type(x).__name__}
    page = environment.from_string(_asset("page.html")).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        style=_asset("style.css"),
        scripts=[plotly_script().read_text("utf-8"), _asset("charts.js")],
    )
    path.write_text(page, encoding="utf-8", errors="replace")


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


def _figure(figure: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return encode(drawable(figure)).decode().replace("<", "\\u003c")
