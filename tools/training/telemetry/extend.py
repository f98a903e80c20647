"""Teach a telemetry model a further duty, without the rows that it was trained on."""

from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.quantities import Quantity, quantities
from gearwarden.models.telemetry.ranges import ANY_REGIME, Ranges
from gearwarden.tools.training.telemetry.ranges import fit_ranges
from gearwarden.tools.training.telemetry.selection import select_rows, without_faults
from gearwarden.tools.training.telemetry.tables import THERMAL, hold_last
from gearwarden.tools.training.telemetry.warming import still_warming


def extend_telemetry(
    old: TelemetryModel,
    machine: Machine,
    rows: Float64s,
    runs: NDArray[np.integer[Any]] | None = None,
    times: Float64s | None = None,
) -> TelemetryModel:
    """Rows are as for `fit_telemetry`. All that the old model took as normal stays so."""
    if not old.envelope or old.classifier or old.dpca:
        raise InputError(
            f"{machine.name}: this model holds the paper's method, a failure cluster or DPCA, "
            "which cannot be extended. Train again on the old and the new rows together"
        )
    settings = old.settings
    channels = [machine.channels[i] for i in machine.slow_indices()]
    kinds = quantities(channels, settings)
    found = select_rows(machine, rows, times, settings, old.envelope.stop)
    used, warnings = without_faults(found.rows, found.used, channels, settings)
    running = found.rows[used]
    warm, notes = still_warming(hold_last(running), channels, kinds, settings)
    new, counts = fit_ranges(running, channels, kinds, old.envelope.stop, warm, settings)
    ranges, places = _joined(old.envelope, new, kinds)
    regimes = np.bincount(places, counts, len(ranges.trained)).astype(int)
    regimes[: len(old.envelope.trained)] += old.summary["regimes"]
    stops = [one for one in (old.longest_stop_seconds, found.longest_stop) if one]
    return structs.replace(
        old,
        envelope=ranges,
        intervals=np.maximum(old.intervals, found.intervals),
        noisy=tuple(a and b for a, b in zip(old.noisy, found.noisy(kinds), strict=True)),
        warnings=(*warnings, *found.warnings),
        longest_stop_seconds=max(stops, default=None),
        summary=old.summary
        | {
            "rows": old.summary["rows"] + len(running),
            "left_out": old.summary["left_out"] + len(rows) - len(running),
            "regimes": regimes.tolist(),
            "notes": notes,
        },
    )


def _joined(old: Ranges, new: Ranges, kinds: list[Quantity]) -> tuple[Ranges, list[int]]:
    """Both sets of regimes, and where each new one went: into an old one at its load, or last."""
    if not old.driven:
        old, new = (_told_apart_by_level(one, kinds) for one in (old, new))
    count = len(old.trained)
    # For each regime: the values that locate it, its trained range, its band and its edges.
    regimes = [
        [one.regime_ranges[i], one.trained[i], one.bands[i], one.edges[i]]
        for one in (old, new)
        for i in range(len(one.trained))
    ]
    regimes, added = regimes[:count], regimes[count:]
    places = []
    for regime, tolerated in zip(added, new.tolerated(), strict=True):
        known = old.tolerated()
        overlaps = ((tolerated[0] <= known[:, 1]) & (known[:, 0] <= tolerated[1])).all(axis=1)
        # A row in the overlap may be given to either regime, so each must allow what both do.
        for i in np.flatnonzero(overlaps):
            regimes[i] = [_widest(np.stack(pair)) for pair in zip(regimes[i], regime, strict=True)]
        places.append(int(overlaps.argmax()) if overlaps.any() else len(regimes))
        if not overlaps.any():
            regimes.append(regime)
    duties, trained, bands, edges = (np.array(part) for part in zip(*regimes, strict=True))
    # As in one training, all regimes share their temperatures and a drive's overload.
    thermal, drives = np.isin(kinds, THERMAL), np.array(kinds) == "drive"
    for ranges in (trained, bands, edges):
        ranges[:, :, thermal] = _widest(ranges)[:, thermal]
    edges[:, 1, drives] = edges[:, 1, drives].max(axis=0)
    special = zip(old.edges[ANY_REGIME:], new.edges[ANY_REGIME:], strict=True)
    joined = structs.replace(
        old,
        regime_ranges=np.ascontiguousarray(duties),
        least_ramps=np.maximum(old.least_ramps, new.least_ramps),
        trained=trained,
        bands=bands,
        edges=np.concatenate([edges, [_widest(np.stack(pair)) for pair in special]]),
    )
    return joined, places


def _told_apart_by_level(ranges: Ranges, kinds: list[Quantity]) -> Ranges:
    """With no drive and one regime, no channel had to locate it. Its band now does."""
    if len(ranges.regime_channels):
        return ranges
    telling = np.flatnonzero(~np.isin(kinds, (*THERMAL, "run")))
    duties = np.ascontiguousarray(ranges.bands[:, :, telling])
    return structs.replace(ranges, regime_channels=telling, regime_ranges=duties)


def _widest(ranges: Float64s) -> Float64s:
    """The one range (2, channels) that holds all of (ranges, 2, channels)."""
    return np.stack([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])
