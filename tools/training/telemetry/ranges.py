"""Learn when a machine runs, its regimes, and the range that each slow channel keeps."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_propagation, median_filter

from gearwarden.kernels.units import find_unit, without_detector
from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.ranges import (
    NO_EDGE,
    REGIME_TOLERANCE,
    STOPPED_SHARE,
    Ranges,
    StopRule,
)
from gearwarden.tools.training.telemetry.clusters import clearest, clusterings
from gearwarden.tools.training.telemetry.labels import Scaling
from gearwarden.tools.training.telemetry.quantities import Quantity, degrees_per_kelvin, is_speed

Mask = NDArray[np.bool_]

MIN_ROWS = 30
RANGE_QUANTILES = (0.01, 0.99)
GLITCH_ROWS, GLITCH_SHARE = 3, 0.02  # a glitch is both short and rare
# Industrial transmitters repeat to about this share of their reading; less is no news.
SMALLEST_CHANGE = 0.01
# The change that matters, as a share of the level: a motor's service factor, ISO 20816's step
# for a significant change in vibration, and the usual tolerance on supply and process values.
PROCESS: tuple[Quantity, ...] = ("voltage", "pressure", "flow", "other")
MATERIAL_CHANGE = {"drive": 0.15, "vibration": 0.25} | dict.fromkeys(PROCESS, 0.10)
# In m/s, the top of ISO 20816's zone A: a smoother machine needs as large a rise, or a doubling.
SMOOTH_VELOCITY = 1.4e-3
# The affinity laws of pumps and fans. With half of what they give, one is dry or blocked.
SPEED_EXPONENTS = {"flow": 1.0, "pressure": 2.0}
LOST_DELIVERY = 0.5
# These lag the regime by many minutes, or ignore it.
THERMAL = ("temperature", "ambient", "humidity")
# Slices of one even spread lie 3.5 deviations apart; regimes must have a real gap.
REGIME_GAP = 6.0


def find_stops(rows: Float64s, kinds: list[Quantity], window: int) -> tuple[StopRule, Mask]:
    """The rule, and the rows that are clear of any stop, run-down and start."""
    sizes = np.abs(rows)
    levels = np.array([_running_level(*one) for one in zip(sizes.T, kinds, strict=True)])
    low, high = np.nanquantile(rows, (0.05, 0.95), axis=0)
    swings_through_zero = np.minimum(-low, high) > STOPPED_SHARE * levels
    usable = ~swings_through_zero & (levels > 0)
    # Unless it is a drive, a channel must keep well off zero and be more than a flag.
    near_zero = (sizes > STOPPED_SHARE * levels) & (sizes < 3 * STOPPED_SHARE * levels)
    graded = np.array([len(np.unique(column[np.isfinite(column)])) > 2 for column in rows.T])
    telling = usable & graded & (near_zero.mean(axis=0) < 0.05)
    kind = np.array(kinds)
    channels = np.flatnonzero(usable & (kind == "drive"))
    needed = max(1, math.ceil(len(channels) / 2))
    if not len(channels):
        channels = np.flatnonzero(telling & (kind == "vibration"))
        needed = len(channels)
    if not len(channels):
        channels, needed = np.flatnonzero(telling & np.isin(kind, PROCESS)), 2
    below = STOPPED_SHARE * levels[channels]
    stopped = (hold_last(sizes[:, channels]) < below).sum(axis=1) >= needed

    stops = np.flatnonzero(stopped)
    runs = np.diff(stops, prepend=-1, append=len(rows)) - 1
    # A machine that only runs in short bursts must still be judged for most of each.
    settling = min(2 * window, int(np.median(runs[runs > 0]) // 4)) if runs.any() else 0
    nearby = np.convolve(stopped, np.ones(settling + settling // 2 + 1))[settling // 2 :]
    rule = StopRule(channels=channels, below=below, needed=needed, settling_rows=settling)
    idle = nearby[: len(rows)] > 0
    ramped = _with_ramps(idle, hold_last(sizes), _least_ramps(levels, kinds), max(1, window // 2))
    # On some machines, such as a compressor that fills a tank, the whole run is a ramp.
    steady, running = int(np.sum(~ramped)), int(np.sum(~idle))
    return rule, ~ramped if steady >= max(running / 2, 2 * MIN_ROWS) else ~idle


def _least_ramps(levels: Float64s, kinds: list[Quantity]) -> Float64s:
    return np.where(np.isin(kinds, (*PROCESS, "drive")), SMALLEST_CHANGE / 2 * levels, 0)


def _with_ramps(idle: Mask, sizes: Float64s, least: Float64s, half: int) -> Mask:
    """Add the run-ups and run-downs that outlast the idle rows, and would widen the ranges."""
    padded = np.pad(sizes, ((half, half), (0, 0)), "edge")
    changes = np.stack([sizes - padded[: -2 * half], padded[2 * half :] - sizes])
    changes *= least > 0
    rising, falling = (((sign * changes).min(axis=0) > least).any(axis=1) for sign in (1, -1))
    after = binary_propagation(idle, [False, True, True], rising)
    return np.asarray(after | binary_propagation(idle, [True, True, False], falling))


def _running_level(sizes: Float64s, kind: Quantity) -> float:
    sizes = sizes[np.isfinite(sizes)]
    level = float(np.quantile(sizes, 0.95))
    # A standby machine runs too seldom for that quantile. Unlike an error code, its load varies.
    lasting = median_filter(sizes, GLITCH_ROWS * 2 + 1, mode="mirror")
    seldom = lasting[STOPPED_SHARE * lasting > level]
    if kind == "drive" and len(seldom) >= MIN_ROWS and len(np.unique(seldom)) > 2:
        return float(np.median(seldom))
    return level


def hold_last(rows: Float64s) -> Float64s:
    """Fill each missing value with the one before it, or with the first that there is."""
    present = np.isfinite(rows)
    sources = np.where(present, np.arange(len(rows))[:, None], present.argmax(axis=0))
    return np.take_along_axis(rows, np.maximum.accumulate(sources, axis=0), axis=0)


def without_glitches(rows: Float64s) -> Float64s:
    """Blank the odd wild reading, such as a sensor's error code, which would widen a range."""
    filled = hold_last(rows)
    lasting = median_filter(filled, (GLITCH_ROWS * 2 + 1, 1), mode="mirror")
    usual = np.quantile(filled, (GLITCH_SHARE, 1 - GLITCH_SHARE), axis=0)
    low = np.minimum(lasting.min(axis=0), usual[0])
    high = np.maximum(lasting.max(axis=0), usual[1])
    return np.where((rows < 2 * low - high) | (rows > 2 * high - low), np.nan, rows)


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
    kind = np.array(kinds)
    thermal = np.isin(kind, THERMAL)
    driven = "drive" in kinds
    telling = np.flatnonzero(kind == "drive" if driven else ~thermal)
    filled = hold_last(rows[:, telling])
    regimes = _find_regimes(filled)
    members = [regimes == one for one in range(regimes.max() + 1)]
    if len(members) == 1 and not driven:
        telling, filled = telling[:0], filled[:, :0]

    overall = np.array([_range_and_spread(column, settings.window) for column in rows.T])
    for warming, level in warm.items():
        overall[warming, 1] = max(overall[warming, 1], level)
    measured = np.tile(overall, (len(members), 1, 1))
    for regime, member in enumerate(members):
        for j in np.flatnonzero(~thermal):
            if np.isfinite(rows[member, j]).sum() >= MIN_ROWS:
                measured[regime, j] = _range_and_spread(rows[member, j], settings.window)
    trained = np.ascontiguousarray(measured[:, :, :2].transpose(0, 2, 1))
    levels = np.abs(trained).max(axis=1)
    noise = settings.deviations * measured[:, :, 2]

    degrees = np.array([degrees_per_kelvin(channel) for channel in channels])
    rise = settings.temperature_rise * degrees
    is_temperature, is_hot_or_room = kind == "temperature", np.isin(kind, THERMAL[:2])
    smallest = np.where(is_hot_or_room, rise / 2, np.maximum(SMALLEST_CHANGE * levels, 1e-9))
    news = np.maximum(noise, smallest)
    nominal = levels * [MATERIAL_CHANGE.get(one, 0) for one in kinds]
    smooth = np.array([_smooth_level(channel) for channel in channels]) * (kind == "vibration")
    nominal = np.maximum(nominal, np.minimum(MATERIAL_CHANGE["vibration"] * smooth, levels))
    material = np.maximum(2 * news, nominal)
    # A load that varies is in the range already, and must not also push an overload out of reach.
    most = 2 * np.maximum(nominal, settings.deviations * measured[:, :, 3])
    follows_load = np.isin(kind, ("drive", "vibration")) & (trained[:, 0] > 0)
    material = np.where(follows_load, np.minimum(material, most), material)
    # One step of a coarse meter may be the smallest of changes.
    steps = np.array([_resolution(column) for column in rows.T])
    material = np.where(follows_load, np.maximum(material, 1.5 * steps), material)
    # However widely a temperature ranged in training, a rise beyond that range does harm.
    material = np.where(is_temperature, rise, material)
    bands = trained + np.stack([-news, np.minimum(news, material)], axis=1)

    lows = np.where(np.isin(kind, PROCESS), trained[:, 0] - material, -NO_EDGE)
    highs = np.where(thermal & ~is_temperature, NO_EDGE, trained[:, 1] + material)
    highs = np.where(kind == "drive", highs.max(axis=0), highs)
    anywhere, no_low = highs.max(axis=0), np.full(len(kinds), -NO_EDGE)
    # Heat soaks out after a stop, and a start passes through resonances.
    idle = np.where(is_temperature | (kind == "vibration"), anywhere + material.max(0), NO_EDGE)
    exponents = np.array([SPEED_EXPONENTS.get(one, 0.0) for one in kinds]) * driven
    # An idling machine that delivered next to nothing in training may do so again.
    least, greatest = trained[:, 0].min(axis=0), trained[:, 1].max(axis=0)
    delivers = (exponents > 0) & (least > STOPPED_SHARE * greatest)
    lighter = np.where(delivers, np.minimum(LOST_DELIVERY * least, lows.min(axis=0)), no_low)
    # A supply holds up at any load, but an inverter's output falls with the speed.
    supply = (kind == "voltage") & (least > (1 - 2 * MATERIAL_CHANGE["voltage"]) * greatest)
    lighter = np.where(supply & (not any(map(is_speed, channels))), lows.min(axis=0), lighter)
    edges = np.concatenate(
        [
            np.stack([lows, highs], axis=1),
            [[lows.min(axis=0), anywhere], [lighter, anywhere], [no_low, idle]],
        ]
    )
    ambient = kinds.index("ambient") if "ambient" in kinds else None
    envelope = Ranges(
        window=settings.window,
        stop=stop,
        regime_channels=telling,
        driven=driven,
        regime_ranges=np.array([_regime_range(filled[member]) for member in members]),
        exponents=exponents,
        least_ramps=_least_ramps(levels.max(axis=0), kinds),
        trained=trained,
        bands=bands,
        edges=edges,
        ambient=ambient,
        ambient_gains=is_temperature * degrees / degrees[ambient or 0],
    )
    return envelope, [int(member.sum()) for member in members]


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
    unit = find_unit(without_detector(channel.unit))
    return SMOOTH_VELOCITY / unit.scale if unit and unit.quantity == "velocity" else 0.0


def _resolution(column: Float64s) -> float:
    """The last decimal place of the values, which shows even if they never changed."""
    values = column[np.isfinite(column)]
    places = (n for n in range(4) if np.allclose(values, values.round(n), rtol=1e-6, atol=0))
    return 10.0 ** -next(places, math.inf)


def _regime_range(rows: Float64s) -> Float64s:
    return np.quantile(rows, RANGE_QUANTILES, axis=0).reshape(2, -1)


def _find_regimes(rows: Float64s) -> Int64s:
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
