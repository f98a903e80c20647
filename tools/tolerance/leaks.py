"""Spots columns that are results rather than causes, and would make a model look too good."""

import re
from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.tolerance.predictor import Recipe
from gearwarden.tools.tolerance.search import fit_recipe, r_squared

_ROWS = 4000
_MOST_EXAMINED = 8
_QUICK = Recipe("xgboost_products", 60, depth=5, learning_rate=0.15, min_leaf=5)
_RESULT_NAME = re.compile(r"(?<![a-z])(kte|tri|transmission[ _]error)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Leak:
    column: str
    reason: str
    certain: bool  # enough to leave the column out, unless the user asked for it


def find_leaks(names: list[str], rows: Float64s, target: Float64s) -> list[Leak]:
    """A strong driver also predicts the target well; but only a result follows the other inputs."""
    rows, target = rows[:_ROWS], target[:_ROWS]
    alone = [_explains_alone(column, target) for column in rows.T]
    leaks = {
        i: Leak(name, "named as a transmission error or a risk index", True)
        for i, name in enumerate(names)
        if _RESULT_NAME.search(name)
    }
    for i in np.argsort(alone)[::-1][:_MOST_EXAMINED].tolist():
        if i in leaks or alone[i] < 0.25:
            continue
        # Several copies of the target must not vouch for each other, nor condemn a true driver.
        others = [j for j in range(len(names)) if j != i and j not in leaks]
        follows = _explained_by(rows[:, others], rows[:, i]) if others else 0.0
        share = f"alone explains {alone[i]:.0%} of the target"
        if alone[i] >= 0.9 and follows >= 0.2:
            # A copy of the target leaves only noise unexplained. A strong driver that merely
            # goes along with another input leaves the work of the other drivers.
            rest = _left_unexplained(rows[:, i], target)
            is_result = follows >= 0.8 or _explained_by(rows[:, others], rest) < 0.2
            reason = f"{share} and follows the other columns{', as a result does' * is_result}"
            leaks[i] = Leak(names[i], reason, is_result)
        elif follows >= 0.5:
            leaks[i] = Leak(names[i], f"{share} and follows the other columns", False)
        elif alone[i] >= 0.95:
            leaks[i] = Leak(names[i], share, False)
    return [leaks[i] for i in sorted(leaks)]


def _explains_alone(column: Float64s, target: Float64s) -> float:
    """Adjusted R² of the target's means over slices of the column: any curve, not only a line."""
    known = ~np.isnan(column)
    column, target = column[known], target[known]
    if len(target) < 20 or not target.var():
        return 0.0
    ranks = np.searchsorted(np.sort(target), target).astype(np.float64)  # outliers weigh no more
    edges = np.quantile(column, np.linspace(0, 1, min(64, len(target) // 5) + 1)[1:-1])
    slices = np.unique(np.searchsorted(edges, column), return_inverse=True)[1]
    means = np.bincount(slices, ranks) / np.bincount(slices)
    return 1 - (1 - r_squared(ranks, means[slices])) * (len(ranks) - 1) / (len(ranks) - len(means))


def _left_unexplained(column: Float64s, target: Float64s) -> Float64s:
    """The target less a cubic in the column; NaN where the column is blank."""
    known = ~np.isnan(column)
    powers = np.vander((column - column[known].mean()) / column[known].std(), 4)
    rest: Float64s = target - powers @ np.linalg.lstsq(powers[known], target[known], rcond=None)[0]
    return rest


def _explained_by(others: Float64s, column: Float64s) -> float:
    known = ~np.isnan(column)
    others, column = others[known], column[known]
    cut = len(column) * 3 // 4
    predictor = fit_recipe(_QUICK, others[:cut], column[:cut], seed=0)
    return r_squared(column[cut:], predictor.predict(others[cut:]))
