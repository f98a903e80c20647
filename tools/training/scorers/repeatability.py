"""How well a healthy machine repeats itself from one day to the next.

Within a minute its levels agree to a few hundredths of a decibel. On the next run its oil, its load
and its sensor's sensitivity all differ a little, which a scorer fitted to that minute would take
for many deviations. So the training rows are blurred by this much before any scorer sees them.
"""

import math

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.measure.features import INDICATORS, STD, Measurer
from gearwarden.models.telemetry.quantities import Quantity, degrees_per_kelvin

LEVEL_DB = 0.75  # 9%; temperature alone moves a common accelerometer by 5%
SHAPE = 0.01  # of a ratio or a frequency; a motor's speed moves so with its load
WEATHER_KELVIN = 3.0
SLOW_SHARES: dict[Quantity, float] = {
    "vibration": 10 ** (LEVEL_DB / 20) - 1,
    "humidity": 0.2,
    **dict.fromkeys(("drive", "voltage", "pressure", "flow"), 0.02),
}
# The true centre of n rows is this many times 1/√n of their scatter away, for neighbouring
# windows are not independent, and there are many features to be unlucky in.
CENTRE_ERROR = 4.0


def repeatability(measurer: Measurer, features: Float64s) -> Float64s:
    """One deviation for each feature, in the feature's own terms."""
    gain = 10 ** (LEVEL_DB / 20)
    count = len(measurer.channels)
    indicators = np.ones((count, len(INDICATORS)))
    powers = np.ones((count, measurer.plan.columns))
    factors = [
        gain if name == "std" else gain**2 if name.endswith("spectral_moment") else 1 + SHAPE
        for name in INDICATORS
    ]
    moved = measurer.row(indicators * factors, powers * gain**2) - measurer.row(indicators, powers)
    # The mean is not a logarithm. A sensor's offset drifts by a share of what it measures.
    usual = np.median(features, axis=0).reshape(count, -1)
    mean = INDICATORS.index("mean")
    offsets = SHAPE * np.abs(usual[:, mean]) + (gain - 1) * np.exp(usual[:, STD])
    moved.reshape(count, -1)[:, mean] = offsets
    return np.asarray(moved)


def slow_repeatability(rows: Float64s, channels: list[Channel], kinds: list[Quantity]) -> Float64s:
    """The same for slow channels. Of a quantity that is not known, nothing is assumed."""
    return np.array(
        [
            WEATHER_KELVIN * degrees_per_kelvin(channel)
            if kind in ("temperature", "ambient")
            else SLOW_SHARES.get(kind, 0.0) * abs(level)
            for channel, kind, level in zip(channels, kinds, np.median(rows, axis=0), strict=True)
        ]
    )


def blurred(rows: Float64s, deviations: Float64s) -> Float64s:
    """The rows, with noise of these deviations and of what their centre may be wrong by."""
    spread = np.hypot(deviations, CENTRE_ERROR * rows.std(axis=0) / math.sqrt(len(rows)))
    return np.asarray(rows + spread * np.random.default_rng(0).standard_normal(rows.shape))
