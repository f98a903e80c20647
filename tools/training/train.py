"""From a machine file and healthy recordings to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.spectra import Spectra
from gearwarden.models.state.operating import is_bare_noise
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.tools.recordings.history import read_history
from gearwarden.tools.recordings.stream import list_recordings, open_recording
from gearwarden.tools.training.baseline import fit_baseline
from gearwarden.tools.training.lstm.fit import fit_lstm
from gearwarden.tools.training.observations import Observations, observe
from gearwarden.tools.training.regimes import LEAST_STEPS, LEFT_OUT
from gearwarden.tools.training.scorers.novelty import fit_novelty
from gearwarden.tools.training.telemetry.fit import fit_telemetry

_AMPLE_STEPS = 100
_SETTLED_DB = 2.0


def train(
    machine: Machine,
    healthy: Sequence[Path],
    faulty: Sequence[Path] = (),
    lstm_source: Path | None = None,
) -> Model:
    """`lstm_source` is a model or .tflite file whose classifier is reused."""
    files = list_recordings(healthy)
    if machine.kind == "telemetry":
        if faulty or lstm_source:
            raise InputError(f"{machine.name}: the LSTM needs waveforms, and this is telemetry")
        model = _train_telemetry(machine, files)
    else:
        model = _train_waveforms(machine, files, faulty, lstm_source)
    model.fitted_to(machine, None)
    return model


def _train_telemetry(machine: Machine, files: list[Path]) -> Model:
    blocks, runs, run = [], [], 0
    skip, start = machine.training.skip, None
    for _, first, chunk in read_history(machine, None, files, "reading"):
        run += first or chunk.gap
        rows = chunk.samples
        if skip and chunk.times is None:
            raise InputError(f"{machine.name}: training, skip needs a time column in the table")
        if skip and chunk.times is not None:
            start = chunk.times[0] if start is None else start
            rows = rows[chunk.times >= start + skip]
        blocks.append(rows.astype(np.float64))
        runs.append(np.full(len(rows), run))
    rows = np.concatenate(blocks)
    return Model(
        machine=machine,
        telemetry=fit_telemetry(machine, rows, np.concatenate(runs)),
        slow_examples=_examples(rows),
        summary={"files": len(files), "rows": len(rows), "notes": []},
    )


def _train_waveforms(
    machine: Machine, files: list[Path], faulty: Sequence[Path], lstm_source: Path | None
) -> Model:
    rate = machine.sample_rate or open_recording(files[0], machine).sample_rate
    assert rate
    found = observe(machine, rate, files)
    _require_enough(found, files)
    baseline, labels = fit_baseline(found)
    running = [
        (step, label)
        for step, label in zip(found.steps, labels.tolist(), strict=True)
        if label != LEFT_OUT and not baseline.regimes[label].stopped
    ]
    counts = [len(step.rows) for step, _ in running]
    regimes = np.repeat([label for _, label in running], counts)
    breaks = np.diff([(s.number - i, s.run, label) for i, (s, label) in enumerate(running)], axis=0)
    runs = np.repeat(np.cumsum(np.append(0, np.any(breaks, axis=1))), counts)
    features = np.array([row for step, _ in running for row in step.rows])
    slow = np.array([row for step, _ in running for row in step.slow_rows])
    return Model(
        machine=machine,
        sample_rate=rate,
        features=tuple(found.measurer.feature_names()),
        baseline=baseline,
        novelty=fit_novelty(found.measurer, features, regimes, runs, len(baseline.regimes)),
        lstm=fit_lstm(machine, rate, files, list(faulty), lstm_source),
        telemetry=fit_telemetry(machine, slow, runs) if slow.size else None,
        slow_examples=_examples(slow),
        baseline_spectra=_usual_spectra(found, baseline, labels),
        summary=_summary(found, baseline, labels, len(files), len(features)),
    )


def _require_enough(found: Observations, files: list[Path]) -> None:
    if len(found.steps) >= LEAST_STEPS:
        return
    machine = found.measurer.machine
    where = str(files[0]) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    window = machine.window_seconds()
    dead = [name for name, count in found.dead_steps.items() if count > len(found.steps)]
    if dead:
        raise InputError(
            f"{where}: channel {', '.join(dead)} is flat or holds values that are not numbers. "
            "Check the sensor, or take the channel out of the machine file"
        )
    if not found.windows and len(files) > 1:
        raise InputError(
            f"{where}: no recording fills one window of {window:g} s (they average "
            f"{found.seconds / len(files):.3g} s). Set a shorter `window` in the machine file"
        )
    unused = "".join(f", {count} left out ({why})" for why, count in found.left_out.items())
    if machine.training.skip:
        unused += f", the first {machine.training.skip:g} s skipped"
    raise InputError(
        f"{where}: too little data: {found.seconds:.3g} s make {found.windows} windows of "
        f"{window:g} s{unused}. At least {LEAST_STEPS} are needed, each of half a second or "
        "from its own snapshot; some minutes at each speed and load are better"
    )


def _examples(rows: Float64s) -> Float64s:
    """A few real rows, for the bundle's test vectors."""
    spread = rows[:: 1 + len(rows) // 8]
    return np.ascontiguousarray(np.nan_to_num(spread, posinf=0, neginf=0))


def _usual_spectra(found: Observations, baseline: Baseline, labels: Int64s) -> Spectra | None:
    """Of the kept window that is most typical of the commonest running regime."""
    candidates = []
    for step, label in zip(found.steps, labels.tolist(), strict=True):
        if step.number in found.examples and label != LEFT_OUT:
            regime = baseline.regimes[label]
            misfit = float(np.abs(step.levels - baseline.typical[label]).mean())
            candidates.append((regime.stopped, -regime.steps, misfit, step.number, regime.rpm))
    if not candidates:
        return None
    *_, number, rpm = min(candidates)
    measurer = found.measurer
    return compute_spectra(measurer.machine, found.examples[number], measurer.plan.rate, rpm)


def _closing_drift(found: Observations, labels: Int64s) -> float:
    """How far any band stands, in the last quarter of the last regime, over all earlier ones."""
    levels = [s.levels for s, label in zip(found.steps, labels, strict=True) if label == labels[-1]]
    if len(levels) < _AMPLE_STEPS // 2:
        return 0.0
    bands = np.array(levels)[:, :, found.measurer.plan.even]
    *earlier, last = (np.median(quarter, axis=0) for quarter in np.array_split(bands, 4))
    return float((last - np.max(earlier, axis=0)).max())


def _summary(
    found: Observations, baseline: Baseline, labels: Int64s, files: int, rows: int
) -> dict[str, Any]:
    plan = found.measurer.plan
    notes = plan.notes()
    notes += [f"Left out {count} windows: {why}." for why, count in found.left_out.items() if count]
    for channel, share in zip(found.measurer.channels, baseline.clipped, strict=True):
        if share:
            notes.append(f"{channel.name} clips in {share:.1%} of its samples: widen its range.")
    if baseline.named:
        named = ", ".join(key.replace("_", " ").replace(":", " of ") for key in baseline.named)
        notes.append(
            f"These recordings already show signs of {named}, which now count as normal. "
            "See `gearwarden inspect`."
        )
    loudest = int(baseline.typical[:, :, 0].max(axis=1).argmax())
    if is_bare_noise(baseline.typical[loudest, :, plan.even], baseline.tones[loudest]):
        notes.append("The signal is featureless noise. Was the machine running?")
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
    }
