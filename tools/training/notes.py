"""What a person should know about the recordings behind a model."""

from itertools import permutations
from typing import Any

import numpy as np

from gearwarden.models.arrays import Int64s
from gearwarden.models.measure.velocity import zone_limits
from gearwarden.models.state.stops import is_bare_noise
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.tools.training.observations import Observations
from gearwarden.tools.training.regimes import LEFT_OUT

_AMPLE_STEPS = 100
_MOST_UNUSED = 0.3
_ODD_DB = 12.0
_SETTLED_DB = 2.0


def _closing_drift(found: Observations, labels: Int64s) -> float:
    """How far any band stands, in the last quarter of the last regime, over all earlier ones."""
    levels = [s.levels for s, label in zip(found.steps, labels, strict=True) if label == labels[-1]]
    if len(levels) < _AMPLE_STEPS // 2:
        return 0.0
    bands = np.array(levels)[:, :, found.measurer.plan.even]
    *earlier, last = (np.median(quarter, axis=0) for quarter in np.array_split(bands, 4))
    return float((last - np.max(earlier, axis=0)).max())


def _cautions(found: Observations, baseline: Baseline) -> list[str]:
    """Reasons to doubt that the recordings show a healthy machine at work."""
    cautions, plan = [], found.measurer.plan
    if baseline.named and not baseline.defects:
        named = ", ".join(key.replace("_", " ").replace(":", " of ") for key in baseline.named)
        cautions.append(
            f"These recordings show signs of {named}, which now count as normal at this strength. "
            "See `gearwarden inspect`."
        )
    loudest = int(baseline.typical[:, :, 0].max(axis=1).argmax())
    if is_bare_noise(baseline.typical[loudest, :, plan.even], baseline.tones[loudest]):
        cautions.append("The signal is featureless noise. Was the machine running?")
    zones = zone_limits(found.measurer.machine)
    mm_s = max(baseline.regimes[i].mm_s or 0.0 for i in baseline.running())
    if zones and mm_s > zones[1]:
        zone = "D" if mm_s > zones[2] else "C"
        cautions.append(f"At {mm_s:.1f} mm/s the machine is in ISO zone {zone}, and will alarm.")
    for i, k in permutations(baseline.running(), 2):
        louder_db = float((baseline.typical[i, :, 0] - baseline.typical[k, :, 0]).max())
        rpm, speeds = baseline.regimes[i].rpm, baseline.regimes[k].speeds()
        if louder_db > _ODD_DB and rpm and speeds and speeds[0] <= rpm <= speeds[1]:
            cautions.append(
                f"Regime {i} is {louder_db:.0f} dB louder than regime {k} at the same speed. If no "
                "load explains that, a fault has been learned as normal."
            )
            break
    return cautions


def summarise(
    found: Observations, baseline: Baseline, labels: Int64s, files: int, rows: int
) -> dict[str, Any]:
    plan = found.measurer.plan
    notes = plan.notes()
    notes += [f"Left out {count} windows: {why}." for why, count in found.left_out.items() if count]
    for channel, share in zip(found.measurer.channels, baseline.clipped, strict=True):
        if share:
            notes.append(f"{channel.name} clips in {share:.1%} of its samples: widen its range.")
    if (unused := float(np.mean(labels == LEFT_OUT))) > _MOST_UNUSED:
        notes.append(
            f"{unused:.0%} of the signal held no speed or load for long, and was not used."
        )
    load = found.measurer.load_channel
    if load and all(step.load is None for step in found.steps):
        notes.append(f"{load.name} has no values in these recordings, so loads were not learned.")
    if (drift := _closing_drift(found, labels)) > _SETTLED_DB:
        notes.append(
            f"A band was still rising at the end, by {drift:.0f} dB. If the machine is running in "
            "or warming up, record for longer, or the rest of that rise may raise an alarm."
        )
    if min(regime.steps for regime in baseline.regimes if not regime.stopped) < _AMPLE_STEPS:
        notes.append(
            "A regime rests on little data. Some minutes of each speed and load, cold and warm, "
            "make false alarms less likely."
        )
    return {
        "files": files,
        "seconds": round(found.seconds, 3),
        "windows": found.windows,
        "scorer_rows": rows,
        "window_samples": plan.length,
        "segment": plan.segment,
        "overlap": plan.overlap,
        "bands": plan.first_line - 1,
        "gear_lines": len(plan.lines),
        "notes": notes,
        "cautions": _cautions(found, baseline),
    }
