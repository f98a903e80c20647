"""The vibration of a damaged rolling bearing."""

import math

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Bearing
from gearwarden.tools.simulator.excitation import (
    Impacts,
    Source,
    make_tones,
)
from gearwarden.tools.simulator.schedule import Fault

BEARING_IMPACT = 50.0
# Stands in where the machine file gives only a name: a ball bearing with eight balls.
UNLISTED = Bearing("unlisted", 8, 17.46, 72.5)


def _load_zone(turns: Float64s) -> Float64s:
    """Stribeck's share of a radial load at an angle, over a little preload."""
    return np.asarray(0.15 + 0.85 * np.maximum(np.cos(math.tau * turns), 0) ** 1.5)


def damaged_bearing(
    fault: Fault, bearing: Bearing, shaft: float, build: np.random.Generator
) -> Source:
    """The outer ring stands still, and the load points one way."""
    rates = UNLISTED.defect_rates() | bearing.defect_rates()
    slip = build.uniform(0.002, 0.012)  # the cage lags behind pure rolling
    cage = shaft * rates["cage"] * (1 - slip)
    tones = None
    if fault.kind == "outer_race":
        impacts = Impacts(shaft * rates["outer_race"] * (1 - slip), 0.7 * BEARING_IMPACT, 0.01)
    elif fault.kind == "inner_race":
        # A slower cage is overtaken more often. The defect turns through the load zone.
        order = shaft * (rates["inner_race"] + rates["outer_race"] * slip)
        impacts = Impacts(order, BEARING_IMPACT, 0.01, lambda turns, _: _load_zone(shaft * turns))
    elif fault.kind == "rolling_element":
        # The defect meets each race once a spin, the inner one further from the sensor, while
        # the cage carries it through the load zone.
        impacts = Impacts(
            shaft * rates["rolling_element"] * (1 - slip),
            BEARING_IMPACT,
            0.015,
            lambda turns, number: _load_zone(cage * turns) * (1 - 0.35 * (number % 2)),
        )
    else:
        # The element in a broken pocket is caught up once a cage turn, and the uneven spacing
        # is a small unbalance at cage speed.
        impacts = Impacts(cage, BEARING_IMPACT, 0.01)
        tones = make_tones("mass", [cage, 2 * cage], [0.1, 0.05], build.random(2))
    return Source(tones, impacts, friction=0.5, fault=fault, bearing=bearing, shaft=bearing.shaft)
