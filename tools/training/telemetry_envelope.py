"""Learn when a machine runs, its regimes, and the range that each slow channel keeps."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.machine import Channel
from gearwarden.models.telemetry.envelope import NO_EDGE, Envelope, StopRule
from gearwarden.models.telemetry.settings import TelemetrySettings
from gearwarden.tools.training.telemetry_clusters import clearest, clusterings
from gearwarden.tools.training.telemetry_labels import Scaling
from gearwarden.tools.training.telemetry_quantities import Quantity, degrees_per_kelvin

Mask = NDArray[np.bool_]

MIN_ROWS = 30
RANGE_QUANTILES = (0.01, 0.99)
GLITCH_ROWS, GLITCH_SHARE = 3, 0.02  # a glitch is both short and rare
STOPPED_SHARE = 0.1  # of the running level
# Industrial transmitters repeat to about this share of their reading; less is no news.
SMALLEST_CHANGE = 0.01
# The change that matters, as a share of the level: a motor's service factor, ISO 20816's step
# for a significant change in vibration, and the usual tolerance on supply and process values.
MATERIAL_CHANGE: dict[Quantity, float] = {"drive": 0.15, "vibration": 0.25, "other": 0.10}
# These lag the regime by many minutes, or ignore it.
THERMAL = ("temperature", "ambient", "humidity")
# Slices of one even spread lie 3.5 deviations apart; regimes must have a real gap.
REGIME_GAP = 6.0
REGIME_TOLERANCE = 0.05  # a process never returns to quite the same load


def find_stops(rows: Float64s, kinds: list[Quantity], window: int) -> tuple[StopRule, Mask]:
    """The rule, and the rows that are clear of any stop, run-down and start."""
    sizes = np.abs(rows)
    levels = np.nanquantile(sizes, 0.95, axis=0)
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
        channels, needed = np.flatnonzero(telling & (kind == "other")), 2
    below = STOPPED_SHARE * levels[channels]
    stopped = (hold_last(sizes[:, channels]) < below).sum(axis=1) >= needed

    stops = np.flatnonzero(stopped)
    runs = np.diff(stops, prepend=-1, append=len(rows)) - 1
    # A machine that only runs in short bursts must still be judged for most of each.
    settling = min(2 * window, int(np.median(runs[runs > 0]) // 4)) if runs.any() else 0
    nearby = np.convolve(stopped, np.ones(settling + settling // 2 + 1))[settling // 2 :]
    rule = StopRule(channels=channels, below=below, needed=needed, settling_rows=settling)
    return rule, nearby[: len(rows)] == 0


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


def fit_envelope(
    rows: Float64s,
    channels: list[Channel],
    kinds: list[Quantity],
    stop: StopRule,
    settings: TelemetrySettings,
) -> tuple[Envelope, list[int]]:
    """From running, healthy rows. Also gives the number of rows in each regime."""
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
    material = np.maximum(2 * news, nominal)
    # A load that varies is in the range already, and must not also push an overload out of reach.
    most = 2 * np.maximum(nominal, settings.deviations * measured[:, :, 3])
    follows_load = np.isin(kind, ("drive", "vibration")) & (trained[:, 0] > 0)
    material = np.where(follows_load, np.minimum(material, most), material)
    # However widely a temperature ranged in training, a rise beyond that range does harm.
    material = np.where(is_temperature, rise, material)
    bands = trained + np.stack([-news, np.minimum(news, material)], axis=1)

    lows = np.where(kind == "other", trained[:, 0] - material, -NO_EDGE)
    highs = np.where(thermal & ~is_temperature, NO_EDGE, trained[:, 1] + material)
    highs = np.where(kind == "drive", highs.max(axis=0), highs)
    anywhere, no_low = highs.max(axis=0), np.full(len(kinds), -NO_EDGE)
    # Heat soaks out after a stop, and a start passes through resonances.
    idle = np.where(is_temperature | (kind == "vibration"), anywhere + material.max(0), NO_EDGE)
    edges = np.concatenate(
        [
            np.stack([lows, highs], axis=1),
            [[lows.min(axis=0), anywhere], [no_low, anywhere], [no_low, idle]],
        ]
    )
    ambient = kinds.index("ambient") if "ambient" in kinds else None
    envelope = Envelope(
        window=settings.window,
        stop=stop,
        regime_channels=telling,
        driven=driven,
        regime_ranges=np.array([_regime_range(filled[member]) for member in members]),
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


def _regime_range(rows: Float64s) -> Float64s:
    low, high = np.quantile(rows, RANGE_QUANTILES, axis=0).reshape(2, -1)
    margin = REGIME_TOLERANCE * np.maximum(np.abs(low), np.abs(high)) + 1e-9
    return np.stack([low - margin, high + margin])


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
