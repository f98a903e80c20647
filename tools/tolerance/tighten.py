"""Which tolerances to tighten, and by how much, to bring a row down to a target TRI."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.tolerance.model import ToleranceModel

MOST_CHANGES = 4
_CUTS = np.linspace(0.125, 1, 8)
_REFINEMENTS = 5


def tighten(model: ToleranceModel, rows: Float64s, target_tri: float) -> Float64s:
    """The rows with as few inputs as will do moved towards zero, never out of the fitted range.

    Where one input is enough, it is the one that needs the smallest share cut. Where none is,
    the one that helps most is cut and the question is asked again. Blank inputs stay blank.
    """
    predictor, limit = model.predictor, model.kte_at(target_tri)
    tightest = np.clip(0.0, predictor.lows, predictor.highs)
    rows = rows.copy()
    width = rows.shape[1]
    is_free = np.abs(rows) > np.abs(tightest)
    kte = predictor.predict(rows)
    pending = np.flatnonzero(kte > limit)

    def cut(start: Float64s, inputs: np.typing.NDArray[np.intp], shares: Float64s) -> Float64s:
        moved, each = start.copy(), np.arange(len(start))
        moved[each, inputs] += shares * (tightest[inputs] - moved[each, inputs])
        return moved

    for _ in range(MOST_CHANGES):
        if not len(pending):
            break
        start, each = rows[pending], np.arange(len(pending))
        tried = np.full((len(pending), width, len(_CUTS)), np.inf)
        for i in range(width):
            free = np.flatnonzero(is_free[pending, i])
            repeated = np.repeat(start[free], len(_CUTS), axis=0)
            moved = cut(repeated, np.full(len(repeated), i), np.tile(_CUTS, len(free)))
            tried[free, i] = predictor.predict(moved).reshape(-1, len(_CUTS))

        # A cut counts only if cutting further keeps the target: parts scatter below a tolerance.
        holds = np.logical_and.accumulate(tried[:, :, ::-1] <= limit, axis=2).sum(axis=2)
        can_reach = holds.any(axis=1)
        fully_cut = tried[:, :, -1]
        best = np.where(holds == holds.max(axis=1, keepdims=True), fully_cut, np.inf).argmin(axis=1)
        enough = _CUTS[np.minimum(len(_CUTS) - holds[each, best], len(_CUTS) - 1)]
        too_little = enough - _CUTS[0]
        for _ in range(_REFINEMENTS):
            middle = (enough + too_little) / 2
            works = can_reach & (predictor.predict(cut(start, best, middle)) <= limit)
            enough, too_little = (
                np.where(works, middle, enough),
                np.where(works, too_little, middle),
            )

        helps = fully_cut[each, best] < kte[pending]
        rows[pending[helps]] = cut(start, best, enough)[helps]
        kte[pending] = fully_cut[each, best]
        is_free[pending, best] = False
        pending = pending[helps & ~can_reach]
    return rows
