"""The loads or speeds that a machine keeps to, where they are clearly apart."""

from itertools import combinations

import numpy as np

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.telemetry.ranges import REGIME_TOLERANCE
from gearwarden.tools.training.telemetry.clusters import clearest, clusterings
from gearwarden.tools.training.telemetry.labels import Scaling
from gearwarden.tools.training.telemetry.tables import MIN_ROWS

# Slices of one even spread lie 3.5 deviations apart; regimes must have a real gap.
REGIME_GAP = 6.0


def find_regimes(rows: Float64s) -> Int64s:
    """The clearest clustering whose clusters are all well filled and apart, if there is one."""
    if rows.shape[1]:
        scaling = Scaling.of(rows)
        z = scaling.z(rows)
        # Neighbouring steps of a coarse meter are no regimes.
        blur = REGIME_TOLERANCE / 3 * np.abs(scaling.mean) / scaling.deviation
        distinct = [one for one in clusterings(z) if _apart(z, one.assign(z), blur)]
        if distinct:
            return clearest(distinct).assign(z)
    return np.zeros(len(rows), np.int64)


def _apart(z: Float64s, clusters: Int64s, blur: Float64s) -> bool:
    members = [z[clusters == one] for one in range(clusters.max() + 1)]
    if min(map(len, members)) < MIN_ROWS:
        return False
    shapes = [(rows.mean(axis=0), np.maximum(rows.std(axis=0), blur)) for rows in members]
    return all(
        (np.abs(mean - other_mean) > REGIME_GAP * (spread + other_spread) / 2).any()
        for (mean, spread), (other_mean, other_spread) in combinations(shapes, 2)
    )
