"""Learn the range that each slow channel keeps in each regime, and the levels that warn."""

import math
from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.quantities import (
    Quantity,
    degrees_per_kelvin,
    is_speed,
    mm_per_second,
)
from gearwarden.models.telemetry.ranges import NO_EDGE, Ranges
from gearwarden.models.telemetry.stops import STOPPED_SHARE, StopRule
from gearwarden.tools.training.telemetry.regimes import find_regimes
from gearwarden.tools.training.telemetry.stops import least_ramps
from gearwarden.tools.training.telemetry.tables import MIN_ROWS, PROCESS, THERMAL, Mask, hold_last

RANGE_QUANTILES = (0.01, 0.99)
# Industrial transmitters repeat to about this share of their reading; less is no news.
SMALLEST_CHANGE = 0.01
# The change that matters, as a share of the level: a motor's service factor, ISO 20816's step
# for a significant change in vibration, and the usual tolerance on supply and process values.
MATERIAL_CHANGE = {"drive": 0.15, "vibration": 0.25} | dict.fromkeys(PROCESS, 0.10)
# In mm/s, the top of ISO 20816's zone A: a smoother machine needs as large a rise, or a doubling.
SMOOTH_VELOCITY = 1.4
# The affinity laws of pumps and fans. With half of what they give, one is dry or blocked.
SPEED_EXPONENTS = {"flow": 1.0, "pressure": 2.0}
LOST_DELIVERY = 0.5


@dataclass(frozen=True)
class _Measured:
    """Of the mean over a window of rows. All but `trained` are shaped (regimes, channels)."""

    trained: Float64s  # (regimes, 2, channels): its usual low and high
    deviation: Float64s
    noise: Float64s  # the part of the deviation that comes from row to row

    @property
    def levels(self) -> Float64s:
        return np.asarray(np.abs(self.trained).max(axis=1))


def fit_ranges(
    rows: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    stop: StopRule,
    warm: dict[int, float],
    settings: TelemetrySettings,
) -> tuple[Ranges, list[int]]:
    """From running, healthy rows. Also gives the number of rows in each regime.

    `warm` holds the level that a channel was still heading for when the rows ended.
    """
    driven = "drive" in kinds
    telling = np.flatnonzero(
        np.isin(kinds, "drive") if driven else ~np.isin(kinds, (*THERMAL, "run"))
    )
    duties = hold_last(rows[:, telling])
    regimes = find_regimes(duties)
    members = [regimes == one for one in range(regimes.max() + 1)]
    if len(members) == 1 and not driven:
        telling, duties = telling[:0], duties[:, :0]

    measured = _measure(rows, members, kinds, warm, settings.window)
    degrees = np.array([degrees_per_kelvin(channel) for channel in channels])
    rise = settings.temperature_rise * degrees
    news = _news(measured, kinds, rise, settings.deviations)
    material = _material_change(rows, measured, news, channels, kinds, settings.deviations)
    # However widely a temperature ranged in training, a rise beyond that range does harm.
    material = np.where(np.isin(kinds, "temperature"), rise, material)
    exponents = np.array([SPEED_EXPONENTS.get(one, 0.0) for one in kinds]) * driven
    ambient = kinds.index("ambient") if "ambient" in kinds else None
    ranges = Ranges(
        window=settings.window,
        stop=stop,
        regime_channels=telling,
        driven=driven,
        regime_ranges=np.array([_regime_range(duties[member]) for member in members]),
        exponents=exponents,
        least_ramps=least_ramps(measured.levels.max(axis=0), kinds),
        trained=measured.trained,
        bands=measured.trained + np.stack([-news, np.minimum(news, material)], axis=1),
        edges=_edges(measured.trained, material, channels, kinds, exponents),
        ambient=ambient,
        ambient_gains=np.isin(kinds, "temperature") * degrees / degrees[ambient or 0],
    )
    return ranges, [int(member.sum()) for member in members]


def _measure(
    rows: Float64s, members: list[Mask], kinds: list[Quantity], warm: dict[int, float], window: int
) -> _Measured:
    """A channel that lags the regime, or has few values in it, is measured over all of them."""
    overall = np.array([_range_and_spread(column, window) for column in rows.T])
    for warming, level in warm.items():
        overall[warming, 1] = max(overall[warming, 1], level)
    found = np.tile(overall, (len(members), 1, 1))
    for regime, member in enumerate(members):
        for j in np.flatnonzero(~np.isin(kinds, THERMAL)):
            if np.isfinite(rows[member, j]).sum() >= MIN_ROWS:
                found[regime, j] = _range_and_spread(rows[member, j], window)
    trained = np.ascontiguousarray(found[:, :, :2].transpose(0, 2, 1))
    return _Measured(trained, found[:, :, 2], found[:, :, 3])


def _news(
    measured: _Measured, kinds: list[Quantity], rise: Float64s, deviations: float
) -> Float64s:
    """How far outside its trained range a channel must be for "info"."""
    repeatable = np.maximum(SMALLEST_CHANGE * measured.levels, 1e-9)
    smallest = np.where(np.isin(kinds, ("temperature", "ambient")), rise / 2, repeatable)
    return np.asarray(np.maximum(deviations * measured.deviation, smallest))


def _material_change(
    rows: Float64s,
    measured: _Measured,
    news: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    deviations: float,
) -> Float64s:
    """How far outside its trained range a channel must be for a warning."""
    levels = measured.levels
    nominal = levels * [MATERIAL_CHANGE.get(one, 0) for one in kinds]
    smooth = np.array([_smooth_level(one) for one in channels]) * np.isin(kinds, "vibration")
    nominal = np.maximum(nominal, np.minimum(MATERIAL_CHANGE["vibration"] * smooth, levels))
    material = np.maximum(2 * news, nominal)
    # A load that varies is in the range already, and must not also push an overload out of reach.
    most = 2 * np.maximum(nominal, deviations * measured.noise)
    # One step of a coarse meter may be the smallest of changes.
    least = 1.5 * np.array([_resolution(column) for column in rows.T])
    follows_load = np.isin(kinds, ("drive", "vibration")) & (measured.trained[:, 0] > 0)
    return np.asarray(np.where(follows_load, material.clip(None, most).clip(least), material))


def _edges(
    trained: Float64s,
    material: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    exponents: Float64s,
) -> Float64s:
    """The warning levels of each regime, and then of ANY_REGIME, LIGHTER_DUTY and IDLE."""
    lows = np.where(np.isin(kinds, PROCESS), trained[:, 0] - material, -NO_EDGE)
    harmless = np.isin(kinds, ("ambient", "humidity", "run"))
    highs = np.where(harmless, NO_EDGE, trained[:, 1] + material)
    lowest, highest = lows.min(axis=0), highs.max(axis=0)
    highs = np.where(np.isin(kinds, "drive"), highest, highs)
    # Heat soaks out after a stop, and a start passes through resonances.
    idle = np.where(
        np.isin(kinds, ("temperature", "vibration")), highest + material.max(axis=0), NO_EDGE
    )
    lighter = _lighter_duty_lows(trained, lowest, channels, kinds, exponents)
    special = [[lowest, highest], [lighter, highest], [np.full(len(kinds), -NO_EDGE), idle]]
    return np.concatenate([np.stack([lows, highs], axis=1), special])


def _lighter_duty_lows(
    trained: Float64s,
    lowest: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    exponents: Float64s,
) -> Float64s:
    least, greatest = trained[:, 0].min(axis=0), trained[:, 1].max(axis=0)
    # An idling machine that delivered next to nothing in training may do so again.
    delivers = (exponents > 0) & (least > STOPPED_SHARE * greatest)
    lows = np.where(delivers, np.minimum(LOST_DELIVERY * least, lowest), -NO_EDGE)
    # A supply holds up at any load, but an inverter's output falls with the speed.
    supply = np.isin(kinds, "voltage") & (least > (1 - 2 * MATERIAL_CHANGE["voltage"]) * greatest)
    return np.where(supply & (not any(map(is_speed, channels))), lowest, lows)


def _range_and_spread(column: Float64s, window: int) -> tuple[float, float, float, float]:
    """The usual range of a window's mean, its deviation, and how much of that is mere noise."""
    values = column[np.isfinite(column)]
    width = min(window, len(values) // 2)
    means = np.convolve(values, np.full(width, 1 / width), "valid")
    low, high = np.quantile(means, RANGE_QUANTILES)
    # A few windows can agree by chance, but never better than the noise from row to row allows.
    from_noise = np.diff(values).std() / math.sqrt(2 * width)
    return float(low), float(high), float(max(means.std(), from_noise)), float(from_noise)


def _smooth_level(channel: Channel) -> float:
    scale = mm_per_second(channel)
    return SMOOTH_VELOCITY / scale if scale else 0.0


def _resolution(column: Float64s) -> float:
    """The last decimal place of the values, which shows even if they never changed."""
    values = column[np.isfinite(column)]
    places = (n for n in range(4) if np.allclose(values, values.round(n), rtol=1e-6, atol=0))
    return 10.0 ** -next(places, math.inf)


def _regime_range(rows: Float64s) -> Float64s:
    return np.quantile(rows, RANGE_QUANTILES, axis=0).reshape(2, -1)
