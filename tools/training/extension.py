"""Teaching a baseline more, without the recordings that it came from."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Int64s
from gearwarden.models.errors import InputError
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.state.stops import STOP_DROP_DB, stopped_regimes
from gearwarden.models.vibration.baseline import MAX_REGIMES, Baseline

_BY_REGIME = ("typical", "ceiling", "floor", "kurtosis", "tones")
_REMOUNT_ALLOWANCE_DB = 2.0  # in regimes that the remounted sensor has not seen yet


def with_regimes(old: Baseline, new: Baseline, plan: BandPlan, signalled: bool) -> Baseline:
    """The old regimes keep their numbers and their levels, so that nothing is forgotten."""
    if len(old.regimes) + len(new.regimes) > MAX_REGIMES:
        raise InputError(
            f"a model holds {MAX_REGIMES} regimes; this one has {len(old.regimes)}, and the "
            f"recordings add {len(new.regimes)}. Train a new model on all duties together"
        )
    arrays = {key: np.concatenate((getattr(old, key), getattr(new, key))) for key in _BY_REGIME}
    regimes = [*old.regimes, *new.regimes]
    if not signalled:  # a recording of standby alone had no running to be quieter than
        order = np.argsort(arrays["typical"][:, :, plan.even].mean(axis=(1, 2)))
        order = order[[not regimes[i].stopped for i in order]]
        ordered = [regimes[i] for i in order]
        stops = stopped_regimes(arrays["typical"][order], arrays["tones"][order], ordered, plan)
        for index in order[stops].tolist():
            # An old regime that shook was running, however loud the new ones are.
            if index >= len(old.regimes) or regimes[index].is_barely_moving():
                regimes[index] = regimes[index].as_stop()
    strengths = old.strengths | {
        key: max(strength, old.strengths.get(key, strength))
        for key, strength in new.strengths.items()
    }
    lowest, highest = np.minimum(old.bias, new.bias)[:, 0], np.maximum(old.bias, new.bias)[:, 1]
    return Baseline(
        regimes=tuple(regimes),
        bias=np.stack((lowest, highest), axis=1),
        clipped=np.maximum(old.clipped, new.clipped),
        flat_at_rest=old.flat_at_rest or new.flat_at_rest,
        strengths=strengths,
        named=tuple(sorted({*old.named, *new.named})),
        defects=tuple(dict.fromkeys((*old.defects, *new.defects))),
        **arrays,
    )


def with_sensors(old: Baseline, new: Baseline, rows: Sequence[int]) -> tuple[Baseline, Int64s]:
    """The baseline with these channels learned again, and the old regime of each new one.

    A new mount changes what reaches the sensor by the same decibels in every regime. So the
    change that the recordings show is carried to the regimes that they lack.
    """
    others = [row for row in range(old.typical.shape[1]) if row not in rows]
    nearest = np.array([_nearest_regime(old, new, i, others) for i in range(len(new.regimes))])
    usual = max(new.running(), key=lambda i: new.regimes[i].steps)
    changes = new.typical[usual] - old.typical[nearest[usual]]
    showed_speed = old.regimes[nearest[usual]].rpm and not new.regimes[usual].rpm
    if changes[:, 0].max() < -STOP_DROP_DB and (others or showed_speed):
        raise InputError(
            "the machine seems to stand still in these recordings; a sensor is relearned from "
            "running"
        )
    change = changes[rows]
    arrays = {key: getattr(old, key).copy() for key in ("typical", "ceiling", "floor", "kurtosis")}
    for index in old.running():
        for key, allowance in (("typical", 0), ("ceiling", 1), ("floor", -1)):
            guessed = allowance * _REMOUNT_ALLOWANCE_DB * (index != nearest[usual])
            arrays[key][index, rows] += change + guessed
    arrays["kurtosis"][:, rows] = np.maximum(old.kurtosis, new.kurtosis[usual])[:, rows]
    bias, clipped = old.bias.copy(), old.clipped.copy()
    bias[rows], clipped[rows] = new.bias[rows], new.clipped[rows]
    # The diagnosis's measurements went through the old mount too.
    regimes = list(old.regimes)
    for i in new.running():
        metrics = new.regimes[i].metrics or regimes[nearest[i]].metrics
        regimes[nearest[i]] = structs.replace(regimes[nearest[i]], metrics=metrics)
    defects = tuple(dict.fromkeys((*old.defects, *new.defects)))
    changed = structs.replace(
        old, regimes=tuple(regimes), bias=bias, clipped=clipped, defects=defects, **arrays
    )
    return changed, nearest


def _nearest_regime(old: Baseline, new: Baseline, index: int, others: list[int]) -> int:
    """By speed where both are known, then by the other sensors, then by being the commonest."""
    rpm = new.regimes[index].rpm

    def apart(i: int) -> tuple[float, float, int]:
        low, high = old.regimes[i].speeds() or (0.0, np.inf)
        levels = np.abs(old.typical[i, others] - new.typical[index, others])
        return max(low - rpm, rpm - high, 0) if rpm else 0, levels.sum(), -old.regimes[i].steps

    return min(old.running(), key=apart)
