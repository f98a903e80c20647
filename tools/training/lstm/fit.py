"""A model's sequence classifier: trained on faulty recordings, reused, or the user's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.lstm.model import ABNORMAL, Lstm, cut_sequences, waveform_rows
from gearwarden.models.lstm.network import Classifier
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lstm_settings import MAX_SEQUENCE
from gearwarden.models.measure.windows import window_length
from gearwarden.tools.training.lstm.examples import (
    MIN_WINDOWS,
    read_windows,
    running,
    split_in_time,
    spread,
)

MAX_TFLITE_BYTES = 4_000_000
MAX_JUDGED_SAMPLES = 2_000_000  # of one class
SAME_RATE = 0.03  # as far as a nameplate speed may be off
WEAK_ACCURACY = 0.8
# Training holds every step's gates for the backward pass: about 2 GB at this size.
MAX_TRAINING_STATES = 50_000_000


def fit_lstm(
    machine: Machine,
    rate: float,
    healthy: Sequence[Path],
    faulty: Sequence[Path],
    source: Path | None = None,
) -> Lstm | None:
    """`source` is a similar machine's bundle or a .tflite classifier, to use without training.

    Either way the limit is set here, on this machine's recordings and the weights as stored.
    """
    if not (faulty or source):
        return None
    settings, waveforms = machine.lstm, machine.indices("waveform")
    names = settings.channels or (machine.channels[waveforms[0]].name,)
    lstm = None
    if source:
        own = source.suffix.lower() == ".tflite"
        lstm = _own(source, machine, names) if own else _reused(source, machine, rate)
        names = lstm.channels
    steps, length = lstm.steps if lstm else settings.sequence, window_length(machine, rate)
    if steps > length:
        raise InputError(
            f"{machine.name}: the LSTM's sequences of {steps} samples do not fit into a window "
            f"of {length}; lengthen `window`, or shorten `sequence` under [lstm]"
        )

    rows = waveform_rows(machine, names)
    normal = read_windows(machine, rate, healthy, rows, machine.training.skip)
    classes = {"healthy": normal}
    if faulty:
        classes["faulty"] = read_windows(machine, rate, faulty, rows)
    classes = {name: running(windows, normal) for name, windows in classes.items()}
    for name, windows in classes.items():
        if len(windows) < MIN_WINDOWS:
            raise InputError(
                f"the {name} recordings hold {len(windows)} windows of a running machine, and "
                f"the LSTM needs at least {MIN_WINDOWS} ({MIN_WINDOWS * length / rate:g} s)"
            )
    # One fixed scale for every sequence: scaling each by itself would hide a change of level.
    scales = classes["healthy"].std(axis=(0, 1), dtype=np.float64).astype(np.float32)
    if not scales.all():
        raise InputError(f"the LSTM's channel {names[scales.argmin()]!r} is flat while healthy")

    if lstm is None:
        return _trained(machine, names, scales, list(classes.values()))
    if lstm.network:  # this machine's sensor may be mounted a little louder or quieter
        lstm = replace(lstm, scales=scales)
    lstm = _with_limit(lstm, list(classes.values()))
    if lstm.summary["healthy_share"] > ABNORMAL:
        raise InputError(
            f"{source}: it calls {lstm.summary['healthy_share']:.0%} of this machine's healthy "
            "sequences abnormal, so it does not suit this machine; train one with --faulty"
        )
    return lstm


def describe_lstm(lstm: Lstm) -> list[str]:
    """Lines for the training summary."""
    facts, fed = lstm.summary, f"sequences of {lstm.steps} from {', '.join(lstm.channels)}"
    kind = f"{lstm.network.units} units with int8 weights" if lstm.network else "a .tflite file"
    made = f"from {facts['source']}" if "source" in facts else f"trained for {facts['steps']} steps"
    shares = f"{facts['healthy_share']:.1%} of healthy"
    if "faulty_share" in facts:
        shares += f" and {facts['faulty_share']:.1%} of faulty"
    lines = [
        f"LSTM: {kind}, {made}; {fed}",
        f"  on {facts['sequences']:,} sequences it was not fitted to, it calls {shares} ones "
        f"abnormal; the limit is {lstm.limit:.0%} of a window",
    ]
    if not facts.get("converged", True):
        lines.append("  it was still improving when it stopped: raise `max_steps` under [lstm]")
    if facts.get("accuracy", 1) < WEAK_ACCURACY:
        lines.append(
            "  it separates the classes poorly: try other `channels` or a longer `sequence`"
        )
    return lines


def _trained(
    machine: Machine, names: tuple[str, ...], scales: Float32s, classes: list[Float32s]
) -> Lstm:
    from gearwarden.tools.training.lstm.weights import fit_network

    settings = machine.lstm
    if settings.batch * settings.sequence * settings.units > MAX_TRAINING_STATES:
        raise InputError(f"lstm: batch × sequence × units may be {MAX_TRAINING_STATES:,} at most")
    learn, validate = zip(*map(split_in_time, classes), strict=True)
    fit = fit_network([w / scales for w in learn], [w / scales for w in validate], settings)
    lstm = Lstm(channels=names, steps=settings.sequence, scales=scales, network=fit.network)
    before = [
        _shares(lambda sequences: fit.unquantized(sequences / scales), windows, lstm.steps)
        for windows in validate
    ]
    facts = {
        "steps": fit.steps,
        "converged": fit.converged,
        "unquantized_accuracy": _accuracy(*before),
    }
    return _with_limit(replace(lstm, summary=facts), list(validate))


def _with_limit(lstm: Lstm, classes: list[Float32s]) -> Lstm:
    """Halfway from the worst healthy windows to the usual faulty one, or else to 100%."""
    classify = lstm.classifier()
    healthy, *faulty = (_shares(classify, windows, lstm.steps) for windows in classes)
    per_window = classes[0].shape[1] // lstm.steps
    facts: dict[str, Any] = {
        "sequences": per_window * sum(map(len, [healthy, *faulty])),
        "healthy_share": float(healthy.mean()),
    }
    # A few windows do not show how far chance alone moves a share.
    chance = healthy.mean() + 3 * np.sqrt(healthy.mean() * (1 - healthy.mean()) / per_window)
    worst, top = min(max(np.quantile(healthy, 0.99), chance), 1.0), 1.0
    if faulty:
        facts["faulty_share"] = float(faulty[0].mean())
        facts["accuracy"] = _accuracy(healthy, faulty[0])
        if (usual := float(np.median(faulty[0]))) > worst:
            top = usual
    return replace(lstm, limit=float(worst + top) / 2, summary=lstm.summary | facts)


def _shares(classify: Classifier, windows: Float32s, steps: int) -> Float64s:
    judged = spread(windows, max(MAX_JUDGED_SAMPLES // windows.shape[1], MIN_WINDOWS))
    return np.array([np.mean(classify(cut_sequences(w, steps)) > ABNORMAL) for w in judged])


def _accuracy(healthy: Float64s, faulty: Float64s) -> float:
    """Balanced: both classes count alike."""
    return float(1 - healthy.mean() + faulty.mean()) / 2


def _reused(path: Path, machine: Machine, rate: float) -> Lstm:
    from gearwarden.models.bundle.file import load_bundle

    other = load_bundle(path)
    if other.lstm is None or other.sample_rate is None:
        raise InputError(f"{path}: holds no LSTM; it was trained without --faulty")
    if abs(other.sample_rate / rate - 1) > SAME_RATE:
        raise InputError(f"{path}: its LSTM is for {other.sample_rate:g} Hz, not {rate:g} Hz")
    # Where the names differ, [lstm] channels says which of this machine's stand in for them.
    names = machine.lstm.channels or other.lstm.channels
    if len(names) != len(other.lstm.channels):
        raise InputError(
            f"{path}: its LSTM reads {len(other.lstm.channels)} channels, and `channels` under "
            f"[lstm] names {len(names)}"
        )
    return replace(other.lstm, channels=names, summary={"source": path.name})


def _own(path: Path, machine: Machine, names: tuple[str, ...]) -> Lstm:
    from gearwarden.models.lstm.litert import LiteRtClassifier

    if path.stat().st_size > MAX_TFLITE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TFLITE_BYTES:,} bytes")
    content = path.read_bytes()
    classify = LiteRtClassifier(content, str(path))
    if classify.channels != len(names):
        raise InputError(
            f"{path}: it reads {classify.channels} channels; name that many in `channels` under "
            "[lstm]"
        )
    if classify.steps > MAX_SEQUENCE:
        raise InputError(f"{path}: its sequences are longer than the limit of {MAX_SEQUENCE:,}")
    classify(np.zeros((1, classify.steps, len(names)), np.float32))  # fail under the file's name
    return Lstm(
        channels=names,
        steps=classify.steps,
        scales=np.full(len(names), machine.lstm.input_scale, np.float32),
        tflite=np.frombuffer(content, np.uint8),
        summary={"source": path.name},
    )
