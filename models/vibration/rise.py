"""The physical evidence: how far any band or line has risen over its healthy ceiling."""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.levels import recent_median
from gearwarden.models.arrays import Float64s
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.features import MEAN
from gearwarden.models.measure.steps import Step
from gearwarden.models.vibration.baseline import Baseline

SMOOTHING_STEPS = 5
WARNING_DB = 5.25
DANGER_DB = 15.0
CLEAR_DB = 3.0

_SUPPORT_DB = 1.0
_QUIETER_DB = 3.0
_RESHAPED_DB = 6.0
_HEAVY_CLIPPING = 0.1
_SLIDING = 0.2  # of the RMS, in one step
UNJUDGED_DB = -100.0


class Rise(Struct, frozen=True):
    db: float  # lasting: the median of recent steps, with the overall level's support
    now_db: float  # the same band's, in this step alone
    peak_db: float  # any band's, in this step alone
    steps: int  # behind the median
    channel: int
    column: int
    excess: Float64s  # lasting, of every channel and column
    overall_db: float  # this channel's overall level against its typical one
    judged: list[bool]  # by channel, in this step
    reshaped: bool
    quietening: bool  # some channel is clearly quieter than in training, as in run-in


class RiseMeter:
    def __init__(self, baseline: Baseline, plan: BandPlan) -> None:
        self._baseline = baseline
        self._even = plan.even
        channels, columns = baseline.typical.shape[1:]
        # The extra column is the overall level against its typical value.
        self._history = np.empty((SMOOTHING_STEPS, channels, columns + 1))
        self._count = 0
        self._lowest = [plan.even.start, plan.even.stop]
        self._means: list[float] = []

    def update(self, step: Step, regime: int, ceiling: Float64s, clipped: Float64s) -> Rise:
        now = self._history[self._count % SMOOTHING_STEPS]
        self._count += 1
        steps = min(self._count, SMOOTHING_STEPS)
        np.subtract(step.levels, ceiling, out=now[:, :-1])
        now[:, -1] = step.levels[:, 0] - self._baseline.typical[regime, :, 0]
        if clipped.any() or not step.alive.all():
            # Clipping invents harmonics. It can only lower the overall level, so that still counts.
            now[clipped > 0, 1:-1] = UNJUDGED_DB
            now[~step.alive | (clipped > _HEAVY_CLIPPING)] = UNJUDGED_DB
        self._excuse_sliding_bias(step, now)
        lasting = recent_median(self._history, steps)
        excess, overall = lasting[:, :-1], lasting[:, -1]
        tops = excess.max(axis=1)

        # Run-in and a lighter load shift energy between bands while the whole gets quieter.
        # Damage adds to it.
        support = np.minimum(np.maximum(overall, -_QUIETER_DB), _SUPPORT_DB)
        reshaped = np.zeros(len(tops), bool)
        if tops.max() > CLEAR_DB:
            # But run-in does not take away a quarter of the spectrum: something has given way.
            over_floor = (step.levels - self._baseline.floor[regime])[:, self._even]
            reshaped = 4 * (over_floor < -_RESHAPED_DB).sum(axis=1) > over_floor.shape[1]
            support[reshaped] = _SUPPORT_DB
        channel = int((tops + support).argmax())
        column = int(excess[channel].argmax())
        return Rise(
            db=float(tops[channel] + support[channel]),
            now_db=float(now[channel, column] + support[channel]),
            peak_db=float(now[:, :-1].max()),
            steps=steps,
            channel=channel,
            column=column,
            excess=excess,
            overall_db=float(overall[channel]),
            judged=(step.alive & (clipped == 0)).tolist(),
            reshaped=bool(reshaped[channel]),
            quietening=any(UNJUDGED_DB < level < -_SUPPORT_DB for level in overall.tolist()),
        )

    def _excuse_sliding_bias(self, step: Step, now: Float64s) -> None:
        """A mean on the move leaks into the lowest bands, and a fast one into all."""
        means = step.last.indicators[:, MEAN].tolist()
        before, self._means = self._means, means
        if step.after_gap or not before:
            return
        for channel, level in enumerate(step.levels[:, 0].tolist()):
            slide = abs(means[channel] - before[channel]) / 10 ** (level / 20)
            if slide > _SLIDING:
                now[channel, slice(None) if slide > 10 * _SLIDING else self._lowest] = UNJUDGED_DB


def health(rise_db: float, limit_db: float) -> float:
    """100 within the healthy range, 50 at the warning limit, 10 at danger, 0 well past it."""
    return float(np.interp(rise_db, (0, limit_db, DANGER_DB, DANGER_DB + 6), (100, 50, 10, 0)))
