"""Statistical figures as the JSON that plotly.js draws, with every label made plain text."""

import html
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np

# Plain dictionaries build a hundred times faster than plotly's validating classes.
Figure = dict[str, Any]

BLUE = "#2b7bd6"
GREY = "#8b95a3"
SEVERITY_COLOURS = {"info": BLUE, "warning": "#dd8a00", "danger": "#dc3b3b"}
# No amber and no red: those mean a limit or an alarm.
PALETTE = (BLUE, "#14a390", "#8e62d9", "#c9569e", "#6f9a2e", "#3aa9d1", "#8a6f52", GREY)

# These are written by us and hold plotly's own markup.
_TEMPLATE_KEYS = ("hovertemplate", "texttemplate")


def plotly_script() -> Traversable:
    return files("plotly") / "package_data" / "plotly.min.js"


def drawable(figure: Figure) -> Figure:
    """Ready for plotly_figures.js."""
    return {key: _as_text(value) for key, value in figure.items()}


def _as_text(value: Any) -> Any:
    """plotly.js reads tags and links in labels, and labels come from files and devices."""
    if isinstance(value, str):
        return html.escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, dict):
        return {k: v if k in _TEMPLATE_KEYS else _as_text(v) for k, v in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return _as_text(value.tolist())
    if isinstance(value, list | tuple):
        return [item if type(item) in (int, float) else _as_text(item) for item in value]
    return value
