"""The cold-start paper's views of the training rows, as one HTML page."""

from pathlib import Path

from gearwarden.models.machine.description import Machine
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.tools.charts.figure import BLUE, PALETTE, SEVERITY_COLOURS, Figure
from gearwarden.tools.charts.page import Beside, Bullets, Note, Section, write_page
from gearwarden.tools.training.telemetry.summary import describe_telemetry


def write_telemetry_plots(path: Path, machine: Machine, model: TelemetryModel) -> None:
    names = [machine.channels[i].name for i in machine.slow_indices()]
    elbow = model.summary["elbow"]
    sections = [
        Section(
            "What was learned",
            [Bullets([line.strip() for line in describe_telemetry(model, machine, True)])],
        ),
        Section(
            "How many clusters",
            [
                Beside(
                    [
                        _against_k(elbow, 1, "Elbow", "squares within clusters, per row"),
                        _against_k(elbow, 2, "Silhouette", "mean silhouette"),
                    ]
                ),
                Note("K has the highest silhouette. Below about 0.25 there is no real structure."),
            ],
        ),
        Section("Channels and clusters", [Beside([_correlations(model, names), _view(model)])]),
    ]
    write_page(path, machine.name, sections, "Training rows of the slow channels")


def _against_k(elbow: list[list[float]], column: int, title: str, axis: str) -> Figure:
    line = {"x": [row[0] for row in elbow], "y": [row[column] for row in elbow], "name": title}
    return {
        "data": [line | {"mode": "lines+markers", "line": {"color": BLUE}}],
        "layout": {
            "title": {"text": title},
            "showlegend": False,
            "xaxis": {"title": {"text": "K"}, "dtick": 1},
            "yaxis": {"title": {"text": axis}},
        },
    }


def _correlations(model: TelemetryModel, names: list[str]) -> Figure:
    cells = {"type": "heatmap", "x": names, "y": names, "z": model.overview.correlations.round(3)}
    style = {"zmin": -1, "zmax": 1, "colorscale": "RdBu"}
    labels = {"texttemplate": "%{z:.2f}"} if len(names) <= 10 else {}
    return {
        "data": [cells | style | labels],
        "layout": {
            "title": {"text": "Channel correlations"},
            "hovermode": "closest",
            "xaxis": {"type": "category"},
            "yaxis": {"type": "category", "autorange": "reversed"},
        },
    }


def _view(model: TelemetryModel) -> Figure:
    traces = []
    for cluster, size in enumerate(model.summary["clusters"]):
        points = model.overview.view[model.overview.clusters == cluster]
        failing = cluster in model.summary["failure_clusters"]
        colour = SEVERITY_COLOURS["danger"] if failing else PALETTE[cluster % len(PALETTE)]
        traces.append(
            {
                "x": points[:, 0].tolist(),
                "y": points[:, 1].tolist(),
                "mode": "markers",
                "marker": {"color": colour, "size": 6},
                "name": f"{'failure' if failing else f'cluster {cluster + 1}'} ({size} rows)",
            }
        )
    return {
        "data": traces,
        "layout": {
            "title": {"text": "PCA view"},
            "hovermode": "closest",
            "xaxis": {"title": {"text": "first component"}},
            "yaxis": {"title": {"text": "second component"}},
        },
    }
