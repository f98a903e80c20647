"""The HTML report on a fit."""

from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.charts.page import Beside, Bullets, Facts, Note, Section, Table, write_page
from gearwarden.tools.tolerance import explain
from gearwarden.tools.tolerance.fit import Fit
from gearwarden.tools.tolerance.model import HIGH_RISK, MEDIUM_RISK, TRI_CAUTION
from gearwarden.tools.tolerance.predictor import FAMILY_TITLES

SIMULATED = "The table is simulated, so every figure here is too; none describes real gears."
SCORE_HEADER = ["Model", "CV R²", "R²", "MAE", "RMSE", "MAPE %", "Settings"]
_SHOWN_INPUTS = 15
_NOTABLE_INTERACTION = 0.002

Figure = dict[str, Any]


def score_rows(fit: Fit) -> list[list[str | float | None]]:
    return [
        [
            FAMILY_TITLES[score.model] + (" (chosen)" if score is fit.chosen else ""),
            *(round(score.cv_r2, 3), round(score.r2, 3), score.mae, score.rmse, score.mape),
            score.settings,
        ]
        for score in fit.scores
    ]


def write_report(path: Path, fit: Fit, table_name: str) -> None:
    rng = np.random.default_rng(0)
    model = fit.model
    names = [variable.name for variable in model.inputs]
    leading = [names.index(name) for name in list(fit.importance)[:_SHOWN_INPUTS]]
    facts = {
        "Held-out R²": round(fit.chosen.r2, 3),
        "Strongest input": names[leading[0]],
        "90% interval covers": f"{fit.coverage:.1%}",
        "Training rows": len(fit.train_rows),
        "Test rows": len(fit.test_rows),
    }
    notes = [SIMULATED] * model.is_simulated + fit.notes
    sections = [
        Section("", [Facts(facts), *([Bullets(notes)] if notes else [])]),
        Section(
            "Models",
            [
                Table(SCORE_HEADER, score_rows(fit)),
                Note(
                    "Cross-validation (CV) chose the model. The other scores are on the test rows; "
                    f"MAE and RMSE are in {model.target.unit or 'the unit of the target'}."
                ),
                _predicted_against_true(fit),
            ],
        ),
        Section(
            "Which inputs matter",
            [
                Beside([_importance(fit), _shap(fit, leading, rng)]),
                Note(
                    "Permutation importance is the R² lost when an input is shuffled. A SHAP "
                    "value is how far an input moves one row's prediction from the average."
                ),
            ],
        ),
        Section("Strongest interactions", _interactions(fit, leading, rng)),
        Section("Tonal Risk Index (TRI) distribution", _tri(fit)),
    ]
    write_page(path, f"Tolerances and {model.target.name}", sections, table_name)


def _figure(title: str, traces: list[Figure], x: str, y: str, **layout: Any) -> Figure:
    axes = {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}, "automargin": True}}
    axes["yaxis"] |= layout.pop("yaxis", {})
    return {
        "data": traces,
        "layout": {"title": {"text": title}, "showlegend": False, **axes, **layout},
    }


def _dots(x: Float64s, y: Float64s, **marker: Any) -> Figure:
    style = {"size": 4, "opacity": 0.6, **marker}
    return {"type": "scatter", "mode": "markers", "x": x.tolist(), "y": y.tolist(), "marker": style}


def _predicted_against_true(fit: Fit) -> Figure:
    truth, predicted = fit.test_values[:3000], fit.model.predictor.predict(fit.test_rows[:3000])
    ends = [float(truth.min()), float(truth.max())]
    ideal = {"type": "scatter", "mode": "lines", "x": ends, "y": ends, "line": {"dash": "dash"}}
    target = fit.model.target
    traces = [_dots(truth, predicted), ideal]
    return _figure(
        "Predicted against true", traces, f"True {target}", f"Predicted {target}", height=440
    )


def _importance(fit: Fit) -> Figure:
    names, losses = zip(*list(fit.importance.items())[:_SHOWN_INPUTS][::-1], strict=True)
    bars = {"type": "bar", "orientation": "h", "x": list(losses), "y": list(names)}
    return _figure(
        "Permutation importance", [bars], "R² lost", "", yaxis={"type": "category"}, height=480
    )


def _shap(fit: Fit, leading: list[int], rng: np.random.Generator) -> Figure:
    rows = fit.test_rows[:200]
    values = explain.shap_values(fit.model.predictor.predict, rows, fit.train_rows[:24], rng)
    order = sorted(leading, key=lambda i: np.abs(values[:, i]).mean())
    heights = np.arange(len(order)) + rng.uniform(-0.3, 0.3, (len(rows), len(order)))
    ranks = rows[:, order].argsort(axis=0).argsort(axis=0) / len(rows)
    scale = {"title": {"text": "Input"}, "tickvals": [0.05, 0.95], "ticktext": ["low", "high"]}
    dots = _dots(
        values[:, order].ravel(),
        heights.ravel(),
        color=ranks.ravel().tolist(),
        colorscale="Bluered",
        colorbar=scale | {"thickness": 10},
    )
    names = [fit.model.inputs[i].name for i in order]
    ticks = {"tickvals": list(range(len(order))), "ticktext": names, "zeroline": False}
    return _figure(
        "SHAP values", [dots], f"Effect on {fit.model.target}", "", yaxis=ticks, height=480
    )


def _interactions(fit: Fit, leading: list[int], rng: np.random.Generator) -> list[object]:
    predict, inputs = fit.model.predictor.predict, fit.model.inputs
    found = explain.interactions(predict, fit.train_rows[:1000], leading, rng)
    pairs = [pair for pair in found[:8] if pair[2] >= _NOTABLE_INTERACTION]
    if not pairs:
        return ["The model finds no interaction: each input acts on its own."]
    maps = []
    for i, j, _ in pairs[:4]:
        x, y, z = explain.partial_dependence(predict, fit.train_rows, fit.train_rows[:100], (i, j))
        trace = {"type": "contour", "x": x.tolist(), "y": y.tolist(), "z": z.tolist()}
        trace |= {"colorscale": "Viridis", "colorbar": {"thickness": 10}}
        title = f"Partial dependence of {fit.model.target}"
        maps.append(_figure(title, [trace], str(inputs[i]), str(inputs[j]), height=380))
    rows = [[f"{inputs[i].name} × {inputs[j].name}", f"{share:.1%}"] for i, j, share in pairs]
    table = Table(["Pair", "Share of the predicted variance"], rows)
    return [table, *(Beside(maps[start : start + 2]) for start in range(0, len(maps), 2))]


def _tri(fit: Fit) -> list[object]:
    model = fit.model
    tri = model.tri(model.predictor.predict(np.concatenate((fit.train_rows, fit.test_rows))))
    counts, edges = np.histogram(tri, 40, (0, 1))
    bars = {"type": "bar", "x": (edges[:-1] + 1 / 80).tolist(), "y": counts.tolist()}
    facts = {
        "Median TRI": round(float(np.median(tri)), 2),
        f"Low (under {MEDIUM_RISK})": f"{np.mean(tri < MEDIUM_RISK):.1%}",
        "Medium": f"{np.mean((tri >= MEDIUM_RISK) & (tri < HIGH_RISK)):.1%}",
        f"High (from {HIGH_RISK})": f"{np.mean(tri >= HIGH_RISK):.1%}",
    }
    low, high = model.kte_range
    scale = f"TRI 0 is a predicted {model.target} of {low:.4g}, and TRI 1 is {high:.4g}."
    return [Facts(facts), _figure("", [bars], "TRI", "Rows"), f"{scale} {TRI_CAUTION}"]
