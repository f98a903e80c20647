"""From a machine file and healthy recordings to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.compare import machine_difference
from gearwarden.models.machine.description import Machine, check_machine
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.scorers.novelty import Novelty
from gearwarden.models.spectra import Spectra
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.tools.recordings.history import read_history
from gearwarden.tools.recordings.stream import SAME_RATE, list_recordings, open_recording
from gearwarden.tools.training.baseline import fit_baseline
from gearwarden.tools.training.current import with_current
from gearwarden.tools.training.extension import with_regimes, with_sensors
from gearwarden.tools.training.lstm.fit import fit_lstm
from gearwarden.tools.training.notes import summarise
from gearwarden.tools.training.observations import Observations, observe
from gearwarden.tools.training.regimes import LEAST_STEPS, LEFT_OUT
from gearwarden.tools.training.scorers.novelty import extend_novelty, fit_novelty
from gearwarden.tools.training.telemetry.extend import extend_telemetry
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from gearwarden.tools.training.telemetry.tables import MIN_ROWS

_CLOCK_ERROR = 0.15


def train(
    machine: Machine,
    healthy: Sequence[Path],
    faulty: Sequence[Path] = (),
    lstm_source: Path | None = None,
    *,
    extend: Model | None = None,
    relearn: Sequence[str] = (),
) -> Model:
    """`lstm_source` is a model or .tflite file whose classifier is reused.

    The recordings are added to what the model `extend` knows. With `relearn`, they instead
    replace what it knows of those waveform channels.
    """
    files = list_recordings(healthy)
    if extend:
        if difference := machine_difference(machine, extend.machine):
            raise InputError(
                f"{machine.name}: the model to extend is of another machine: {difference}"
            )
        machine = extend.fitted_to(machine, None)
    waveforms = [machine.channels[i].name for i in machine.indices("waveform")]
    if relearn and not (extend and extend.baseline and set(relearn) <= set(waveforms)):
        raise InputError(
            f"{machine.name}: relearning needs a model to extend, and the names of its waveform "
            f"channels, which {', '.join(relearn)} is not"
        )
    if machine.kind == "telemetry":
        if faulty or lstm_source:
            raise InputError(f"{machine.name}: the LSTM needs waveforms, and this is telemetry")
        model = _train_telemetry(machine, files, extend)
    elif extend:
        model = _extend_waveforms(machine, files, extend, [waveforms.index(n) for n in relearn])
    else:
        model = _train_waveforms(machine, files)
    model = with_current(model, files, relearn)
    if model.sample_rate and (faulty or lstm_source):
        lstm = fit_lstm(machine, model.sample_rate, files, list(faulty), lstm_source)
        model = structs.replace(model, lstm=lstm)
    check_machine(model.fitted_to(machine, None), machine.name, model.sample_rate)
    return model


def _train_telemetry(machine: Machine, files: list[Path], old: Model | None) -> Model:
    blocks, stamps, runs, run = [], [], [], 0
    skip, start = machine.training.skip, None
    for _, first, block in read_history(machine, None, files, "reading"):
        run += first or block.gap
        kept = np.ones(len(block.samples), bool)
        if block.times is not None:
            start = block.times[0] if start is None else start
            kept = block.times >= start + skip if skip else kept
            stamps.append(block.times[kept])
        elif skip:
            raise InputError(f"{machine.name}: training, skip needs a time column in the table")
        blocks.append(block.samples[kept].astype(np.float64))
        runs.append(np.full(len(blocks[-1]), run))
    rows = np.concatenate(blocks)
    times = np.concatenate(stamps) if len(stamps) == len(blocks) else None
    return Model(
        machine=machine,
        telemetry=_slow_model(machine, rows, np.concatenate(runs), times, old),
        slow_examples=_examples(rows),
        summary={"files": len(files), "rows": len(rows), "notes": []},
    )


def _slow_model(
    machine: Machine, rows: Float64s, runs: Int64s, times: Float64s | None, old: Model | None
) -> TelemetryModel:
    if old and old.telemetry:
        return extend_telemetry(old.telemetry, machine, rows, runs, times)
    return fit_telemetry(machine, rows, runs, times)


class _Running(NamedTuple):
    """A row for each window of running."""

    features: Float64s
    slow: Float64s
    regimes: Int64s
    runs: Int64s  # changes where a row does not follow from the last

    def enough_slow_values(self) -> bool:
        return bool(self.slow.size and np.isfinite(self.slow).sum(axis=0).min() >= MIN_ROWS)


def _running_rows(found: Observations, baseline: Baseline, labels: Int64s) -> _Running:
    running = [
        (step, label)
        for step, label in zip(found.steps, labels.tolist(), strict=True)
        if label != LEFT_OUT and not baseline.regimes[label].stopped
    ]
    counts = [len(step.rows) for step, _ in running]
    breaks = np.diff([(s.number - i, s.run, label) for i, (s, label) in enumerate(running)], axis=0)
    return _Running(
        np.array([row for step, _ in running for row in step.rows]),
        np.array([row for step, _ in running for row in step.slow_rows]),
        np.repeat([label for _, label in running], counts),
        np.repeat(np.cumsum(np.append(0, np.any(breaks, axis=1))), counts),
    )


def _train_waveforms(machine: Machine, files: list[Path]) -> Model:
    measurer = Measurer(machine, _training_rate(machine, files[0]))
    found = observe(measurer, files)
    _require_enough(found, files)
    baseline, labels = fit_baseline(found)
    for step in found.steps:  # up to 100 MB, which a small gateway needs for the scorers
        step.psd = None
    rows = _running_rows(found, baseline, labels)
    summary = summarise(found, baseline, labels, len(files), len(rows.features))
    telemetry = None
    if rows.enough_slow_values():
        telemetry = _slow_model(machine, rows.slow, rows.runs, None, None)
    elif rows.slow.size:
        summary["notes"].append("Too few values to learn the slow channels; only limits apply.")
    return Model(
        machine=machine,
        sample_rate=measurer.plan.rate,
        features=tuple(measurer.feature_names()),
        baseline=baseline,
        novelty=fit_novelty(
            measurer, rows.features, rows.regimes, rows.runs, len(baseline.regimes)
        ),
        telemetry=telemetry,
        slow_examples=_examples(rows.slow if telemetry else rows.slow[:, :0]),
        regime_spectra=_usual_spectra(found, baseline, labels),
        summary=summary,
    )


def _training_rate(machine: Machine, first: Path) -> float:
    """A sensor's clock is some percent off its setting, and our own recordings measured it."""
    recording = open_recording(first, machine)
    rate = recording.sample_rate if recording.is_ours else None
    stated = machine.sample_rate
    if not (rate and stated and _CLOCK_ERROR > abs(rate / stated - 1) > SAME_RATE):
        rate = stated or recording.sample_rate
    assert rate
    return rate


def _extend_waveforms(machine: Machine, files: list[Path], old: Model, relearn: list[int]) -> Model:
    assert old.baseline and old.novelty and old.sample_rate
    found = observe(Measurer(machine, old.sample_rate, old.measured_as()), files)
    _require_enough(found, files)
    new, labels = fit_baseline(found)
    rows = _running_rows(found, new, labels)
    spectra, telemetry = _usual_spectra(found, new, labels), old.telemetry
    if relearn:
        baseline, numbers = with_sensors(old.baseline, new, relearn)
        novelty = _recentred(old.novelty, rows.features, numbers[rows.regimes], relearn, new)
    else:
        signalled = any(step.signalled is not None for step in found.steps)
        baseline = with_regimes(old.baseline, new, found.measurer.plan, signalled)
        numbers = len(old.baseline.regimes) + np.arange(len(new.regimes))
        count = len(baseline.regimes)
        novelty = extend_novelty(old.novelty, rows.features, numbers[rows.regimes], count)
        if old.telemetry and rows.enough_slow_values():
            telemetry = _slow_model(machine, rows.slow, rows.runs, None, old)
    added = [structs.replace(one, regime=int(numbers[one.regime or 0])) for one in spectra]
    kept = [one for one in old.healthy_spectra() if one.regime not in [a.regime for a in added]]
    summary = summarise(found, new, labels, len(files), len(rows.features))
    summary |= {key: old.summary[key] + summary[key] for key in ("files", "seconds", "windows")}
    return structs.replace(
        old,
        machine=machine,
        first_machine=old.measured_as(),
        baseline=baseline,
        novelty=novelty,
        telemetry=telemetry,
        regime_spectra=(*kept, *added),
        baseline_spectra=None,
        summary=summary,
    )


def _recentred(
    novelty: Novelty, features: Float64s, regimes: Int64s, channels: list[int], new: Baseline
) -> Novelty:
    """The remounted channels' features have moved by as much in every regime."""
    change = (features - novelty.centres[regimes]).mean(axis=0).reshape(len(new.bias), -1)
    change[[row for row in range(len(change)) if row not in channels]] = 0
    return structs.replace(novelty, centres=novelty.centres + change.ravel())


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


def _usual_spectra(found: Observations, baseline: Baseline, labels: Int64s) -> tuple[Spectra, ...]:
    """Of the kept window that is most typical of each running regime."""
    best: dict[int, tuple[float, int]] = {}
    for step, label in zip(found.steps, labels.tolist(), strict=True):
        if step.number in found.examples and label in baseline.running():
            candidate = float(np.abs(step.levels - baseline.typical[label]).mean()), step.number
            best[label] = min(candidate, best.get(label, candidate))
    machine, rate = found.measurer.machine, found.measurer.plan.rate
    return tuple(
        compute_spectra(machine, found.examples[n], rate, baseline.regimes[i].rpm, regime=i)
        for i, (_, n) in sorted(best.items())
    )
