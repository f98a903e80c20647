"""Which training rows show a sound machine in steady running."""

from dataclasses import dataclass

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.quantities import Quantity, quantities
from gearwarden.models.telemetry.sensors import FROZEN_READINGS
from gearwarden.models.telemetry.stops import StopRule
from gearwarden.tools.training.telemetry import screening
from gearwarden.tools.training.telemetry.stops import apply_rule, find_stops, longest_stop
from gearwarden.tools.training.telemetry.tables import MIN_ROWS, Mask, hold_last, without_glitches

LARGEST_VALUE = 1e30  # beyond lies a logger's mark for "no reading"
# Pure noise turns round at two readings in three; a smooth or coarse signal hardly ever.
NOISY_TURNS = 1 / 3


@dataclass(frozen=True)
class Selection:
    rows: Float64s  # all of them, with NaN for each value that is no reading
    used: Mask
    intervals: Float64s  # the mean number of rows for each value of a channel
    warnings: list[str]
    stop: StopRule | None = None  # the paper's method has none
    longest_stop: float | None = None

    def noisy(self, kinds: list[Quantity]) -> tuple[bool, ...]:
        """The channels that never stay put. Other quantities may rest at a set point."""
        return tuple(
            bool(self.stop) and kind in ("temperature", "vibration") and _is_noisy(column)
            for column, kind in zip(self.rows[self.used].T, kinds, strict=True)
        )


def select_rows(
    machine: Machine,
    rows: Float64s,
    times: Float64s | None,
    settings: TelemetrySettings,
    rule: StopRule | None = None,
) -> Selection:
    """`rule` is a stop rule that was learned before. Raises InputError if no model can be made."""
    channels = [machine.channels[i] for i in machine.slow_indices()]
    kinds = quantities(channels, settings)
    rows = np.where(np.abs(rows) < LARGEST_VALUE, rows, np.nan).astype(np.float64)
    require_enough(rows, channels, "")
    _refuse_counters(rows, channels, kinds, settings)
    intervals = len(rows) / np.isfinite(rows).sum(axis=0)
    rows, warnings = screening.without_error_codes(rows, channels, kinds)
    require_enough(rows, channels, " (error codes such as -127 are no values)")
    # A run signal may be logged only when it changes.
    signals = np.isin(kinds, "run")
    rows[:, signals] = hold_last(rows[:, signals]) != 0
    alone = machine.kind == "telemetry"
    if settings.method == "paper":
        on = rows[:, signals].any(axis=1) | ~signals.any()
        used = np.asarray(np.isfinite(rows).all(axis=1) & on)
        require_enough(rows[used], channels, " with no value missing")
        return Selection(rows, used, intervals, warnings)

    if rule:
        duty = apply_rule(rule, rows, kinds, settings.window)
    else:
        duty = find_stops(rows, channels, kinds, settings.window, all_running=not alone)
    used = duty.steady & np.isfinite(rows[:, ~signals]).any(axis=1)
    if alone:
        used &= _at_operating_point(machine, rows)
    stops = f" ({duty.stopped.sum():,} show the machine stopped)" if duty.stopped.any() else ""
    require_enough(rows[used], channels, f" of steady running{stops}")
    rows[used] = without_glitches(rows[used])
    if alone:
        screening.refuse_idle(rows[used], channels, kinds)
    warnings += screening.dead_channels(rows[used], channels, kinds)
    return Selection(rows, used, intervals, warnings, duty.rule, longest_stop(duty.stopped, times))


def without_faults(
    rows: Float64s, used: Mask, channels: list[Channel], settings: TelemetrySettings
) -> tuple[Mask, list[str]]:
    """The used rows less those in which a fault seems to show, and a warning if there are any."""
    kinds = quantities(channels, settings)
    faulty, warnings = screening.find_faults(rows[used], channels, kinds, settings)
    sound = used.copy()
    sound[used] = ~faulty
    if warnings:
        require_enough(rows[sound], channels, " before what seems to be a fault")
    return sound, warnings


def require_enough(rows: Float64s, channels: list[Channel], which: str) -> None:
    if len(rows) < MIN_ROWS:
        raise InputError(
            f"too little data: telemetry needs at least {MIN_ROWS} rows{which}, and there are "
            f"{len(rows)}; a few hundred, over the machine's usual duty, are better"
        )
    for channel, count in zip(channels, np.isfinite(rows).sum(axis=0), strict=True):
        if count < (1 if channel.role == "run" else MIN_ROWS):
            raise InputError(
                f"too little data: channel {channel.name!r} has a value in {count} of the "
                f"{len(rows)} rows{which}, and needs at least {MIN_ROWS}"
            )


def _at_operating_point(machine: Machine, rows: Float64s) -> Mask:
    inside = np.ones(len(rows), bool)
    point = machine.operating_point
    for role, span in (("speed", point.rpm), ("load", point.load)):
        if span and (found := machine.indices(role)):
            values = hold_last(rows[:, found[:1]])[:, 0]
            inside &= (min(span) <= values) & (values <= max(span))
    return inside


def _refuse_counters(
    rows: Float64s, channels: list[Channel], kinds: list[Quantity], settings: TelemetrySettings
) -> None:
    for channel, kind, changes in zip(
        channels, kinds, np.diff(hold_last(rows), axis=0).T, strict=True
    ):
        guessed = kind == "other" and channel.name not in settings.other
        if guessed and changes.min() >= 0 and np.count_nonzero(changes) >= MIN_ROWS - 1:
            raise InputError(
                f"channel {channel.name!r} only ever counts up, like running hours or energy, and "
                "would soon leave any trained range; take it out of the machine file"
            )


def _is_noisy(column: Float64s) -> bool:
    changes = np.sign(np.diff(column[np.isfinite(column)]))
    longest_rest = np.diff(np.flatnonzero(changes), prepend=-1, append=len(changes)).max()
    turns = np.mean(changes[1:] * changes[:-1] < 0)
    return bool(turns > NOISY_TURNS and longest_rest < FROZEN_READINGS / 5)
