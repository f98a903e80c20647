"""An evaluation as one HTML page: each table, with its charts."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gearwarden.tools.analysis.evaluation import ALARM, Assessment, Evaluation, Performance
from gearwarden.tools.charts.figure import BLUE, Figure
from gearwarden.tools.charts.page import Beside, Note, Section, Table, write_page
from gearwarden.tools.charts.runs import runs_figure
from gearwarden.tools.reports.evaluation_tables import tables


def write_evaluation(path: Path, machine: str, result: Evaluation, noun: str) -> None:
    scores = result.scores
    variants = {
        f"{variant.name} {name}": one
        for variant in result.pca_against_dpca
        for name, one in variant.scores.items()
    }
    matrices = [_matrix(name, one) for name, one in scores.items()]
    charts: dict[str, list[object]] = {
        "healthy": [_run_lengths(scores, noun)],
        "faulty": [Beside([_out_of_control(scores), _delays(scores, noun)])],
        "severity": [_correlations(scores)],
        "confusion": [Beside(matrices)],
        "variants": [Beside([_out_of_control(variants), _delays(variants, noun)])],
        "runs": [runs_figure(result.runs, result.probabilities)],
    }
    sections = [
        Section(
            table.title,
            [*charts[table.key], Table(table.header, table.rows)]
            + [Note(table.note)] * bool(table.note),
        )
        for table in tables(result, noun)
    ]
    write_page(path, machine, sections, "How each score performs")


def _figure(title: str, traces: list[dict[str, Any]], y_title: str, **y_axis: Any) -> Figure:
    return {
        "data": traces,
        "layout": {
            "title": {"text": title},
            "hovermode": "closest",
            "showlegend": len(traces) > 1,
            "xaxis": {"type": "category"},
            "yaxis": {"title": {"text": y_title}, "rangemode": "tozero", **y_axis},
        },
    }


def _by_level(
    scores: Mapping[str, Assessment], healthy: bool, points: Callable[[list[Performance]], Figure]
) -> list[Figure]:
    traces = []
    for name, one in scores.items():
        levels = {"healthy": one.healthy} if healthy and one.healthy else {}
        levels |= {f"level {number}": level for number, level in enumerate(one.levels, 1)}
        traces.append(
            {"type": "bar", "name": name, "x": list(levels), **points(list(levels.values()))}
        )
    return traces


def _out_of_control(scores: Mapping[str, Assessment]) -> Figure:
    traces = _by_level(scores, True, lambda found: {"y": [p.out_of_control_percent for p in found]})
    return _figure("Out of control", traces, "percent")


def _delays(scores: Mapping[str, Assessment], noun: str) -> Figure:
    def points(found: list[Performance]) -> Figure:
        lows, medians, highs = ([p.delay_quartiles[i] for p in found] for i in range(3))
        return {"type": "scatter", "mode": "markers", **_with_whiskers(lows, medians, highs)}

    figure = _figure(
        "Detection delay: median and quartiles", _by_level(scores, False, points), noun
    )
    figure["layout"] |= {"scattermode": "group", "scattergap": 0.3}
    return figure


def _with_whiskers(
    lows: list[float | None], middles: list[float | None], highs: list[float | None]
) -> Figure:
    def reach(ends: list[float | None]) -> list[float]:
        pairs = zip(ends, middles, strict=True)
        return [0 if end is None or middle is None else abs(end - middle) for end, middle in pairs]

    return {"y": middles, "error_y": {"array": reach(highs), "arrayminus": reach(lows)}}


def _run_lengths(scores: Mapping[str, Assessment], noun: str) -> Figure:
    healthy = {name: one.healthy for name, one in scores.items() if one.healthy}
    names = [name if one.arl else f"{name}\n(no signal)" for name, one in healthy.items()]
    traces = [
        {"type": "bar", "name": "ARL", "x": names, "y": [one.arl for one in healthy.values()]},
        {"type": "bar", "name": "SDRL", "x": names, "y": [one.sdrl for one in healthy.values()]},
    ]
    return _figure("Run length until a false signal", traces, noun)


def _correlations(scores: Mapping[str, Assessment]) -> Figure:
    found = {name: one.spearman for name, one in scores.items() if one.spearman and name != ALARM}
    lows, highs = (
        [one.interval[end] if one.interval else None for one in found.values()] for end in (0, 1)
    )
    points = _with_whiskers(lows, [one.rho for one in found.values()], highs)
    trace = {"x": list(found), "mode": "markers", "name": "Spearman", **points}
    return _figure("Spearman correlation and its interval", [trace], "ρ", range=[-1.05, 1.05])


def _matrix(name: str, one: Assessment) -> Figure:
    found = one.confusion
    counts = [
        [found.false_positives, found.true_negatives],
        [found.true_positives, found.false_negatives],
    ]
    cells = {
        "type": "heatmap",
        "x": ["signal", "quiet"],
        "y": ["healthy", "faulty"],
        "z": [[count / max(1, sum(row)) for count in row] for row in counts],
        "text": counts,
        "texttemplate": "%{text:,}",
        "hovertemplate": "%{z:.1%} of %{y}<extra></extra>",
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#eef3fa"], [1, BLUE]],
        "showscale": False,
    }
    return {
        "data": [cells],
        "layout": {"title": {"text": name}, "height": 220, "hovermode": "closest"},
    }
