"""Training rows that end before the machine is warm."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.quantities import Quantity, degrees_per_kelvin
from gearwarden.tools.training.telemetry.clusters import MAX_ROWS, sample

MOST_RISE = 80.0  # kelvin: the design rise of a class B winding
TIME_CONSTANTS = np.geomspace(0.1, 10, 80)  # in lengths of the training rows
CLOSE_FIT = 0.03  # of the rise so far


def still_warming(
    rows: Float64s, channels: list[Channel], kinds: list[Quantity], settings: TelemetrySettings
) -> tuple[dict[int, float], list[str]]:
    """The level that each such temperature is heading for, where it can be told, and notes."""
    levels, notes = {}, []
    *_, before, last = (np.median(part, axis=0) for part in np.array_split(rows, 4))
    for j, channel in enumerate(channels):
        degree = degrees_per_kelvin(channel)
        rise = settings.temperature_rise * degree
        rising = last[j] - before[j] > rise / 10 and last[j] >= np.quantile(rows[:, j], 0.8)
        if kinds[j] != "temperature" or not rising:
            continue
        words = f"{channel.name} was still rising when the rows ended"
        level = _final_level(rows[:, j], rise, MOST_RISE * degree)
        if level is None:
            words += "; train on a warm machine, or its normal temperature may raise a warning"
        else:
            levels[j] = level
            words += f", so its range reaches to {level:.4g}, where that curve levels off"
        notes.append(words)
    return levels, notes


def _final_level(values: Float64s, least_rise: float, most_rise: float) -> float | None:
    """A body heated at a constant rate nears its level as exp(-t/τ). Weather does not."""
    few = sample(len(values), MAX_ROWS)
    time, values = few / len(values), values[few]
    *curves, line = (
        np.polyfit(shape, values, 1, full=True)[:2]
        for shape in (*np.exp(-time / TIME_CONSTANTS[:, None]), time)
    )
    (to_go, level), squares = min(curves, key=lambda fit: fit[1][0])
    risen = np.ptp(values)
    fits = squares[0] < min(line[1][0] / 2, len(values) * (CLOSE_FIT * risen) ** 2)
    return float(level) if fits and risen > least_rise and 0 < -to_go < most_rise else None
