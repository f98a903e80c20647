"""KTE, TRI and advice for the rows of a table."""

import math
from collections.abc import Iterator

import numpy as np

from gearwarden.kernels.units import conversion
from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.tools.progress import progress
from gearwarden.tools.recordings.table import Table
from gearwarden.tools.tolerance.dataset import finite_values
from gearwarden.tools.tolerance.model import ToleranceModel, risk_class
from gearwarden.tools.tolerance.tighten import tighten

_BATCH = 2000

Answer = dict[str, str | float | None]


def predict_table(
    model: ToleranceModel, table: Table, target_tri: float | None = None
) -> Iterator[Answer]:
    """One answer for each row, after its number and its text cells, such as a serial number."""
    table.require_legible(
        f"{column.label} {column.unit or ''}" for column in table.contents.columns
    )
    matches = [table.find(variable.name) for variable in model.inputs]
    rows = finite_values(table, matches)
    for place, (variable, match) in enumerate(zip(model.inputs, matches, strict=True)):
        try:
            scale, offset = conversion(match.unit or "", variable.unit or "")
        except ValueError as error:
            raise InputError(f"{table.path}: column {variable.name!r}: {error}") from None
        rows[:, place] = rows[:, place] * scale + offset
    used = {match.position for match in matches}
    others = [i for i, column in enumerate(table.contents.columns) if column.name and i not in used]
    texts = table.texts(others)
    titles = [table.contents.title(i) for i in others]

    with progress("Predicting", len(rows), unit=" rows") as bar:
        for start in range(0, len(rows), _BATCH):
            for index, answer in enumerate(
                _answers(model, rows[start : start + _BATCH], target_tri), start
            ):
                carried = zip(titles, texts[index], strict=True) if texts else ()
                given = {f"given {k}" if k in answer or k == "row" else k: v for k, v in carried}
                yield {"row": index + 1, **given, **answer}
                bar.update()


def _answers(model: ToleranceModel, rows: Float64s, target_tri: float | None) -> Iterator[Answer]:
    predictor = model.predictor
    names = np.array([variable.name for variable in model.inputs])
    kte = predictor.predict(rows)
    low, high = model.interval.around(rows, kte)
    tri, tri_low, tri_high = model.tri(kte), model.tri(low), model.tri(high)
    margin = 1e-9 * np.array(predictor.spreads)  # a change of unit rounds
    outside = (rows < predictor.lows - margin) | (rows > predictor.highs + margin)
    blank = np.isnan(rows)
    if target_tri is not None:
        tightened = tighten(model, rows, target_tri)
        tri_after = model.tri(predictor.predict(tightened))
    for i in range(len(rows)):
        answer: Answer = {
            "kte": float(kte[i]),
            "kte_low": float(low[i]),
            "kte_high": float(high[i]),
            "kte_unit": model.target.unit,
            "tri": float(tri[i]),
            "tri_low": float(tri_low[i]),
            "tri_high": float(tri_high[i]),
            "risk": risk_class(tri[i]),
            "outside_training_range": "; ".join(names[outside[i]]),
            "imputed": "; ".join(names[blank[i]]),
        }
        if target_tri is not None:
            reached = tri_after[i] <= target_tri + 1e-9
            answer["tighten"] = _advice(model, rows[i], tightened[i], reached)
            answer["tri_after"] = float(tri_after[i])
        yield answer


def _advice(model: ToleranceModel, row: Float64s, tightened: Float64s, reached: bool) -> str:
    changes = [
        f"{variable.name} from {old:.4g} to {new:.4g}{f' {variable.unit}' if variable.unit else ''}"
        for variable, old, new in zip(model.inputs, row, tightened, strict=True)
        if old != new and not math.isnan(old)
    ]
    if reached:
        return "; ".join(changes)
    return "target not reached" + (f"; nearest: {'; '.join(changes)}" if changes else "")
