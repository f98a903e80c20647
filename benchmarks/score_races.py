"""`score` beside the same kind of work done window by window with SciPy and scikit-learn."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
from sklearn import decomposition, ensemble, preprocessing, svm

from benchmarks.timing import Race, within
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.events import Reading
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.benchmarks import workload
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule

SECONDS = 300
PEER_WINDOWS = 10  # it does the same for every window, so a few tell its cost

_PUMP = """
name = "inverter-pump"
sample_rate = 25600
rpm = [880, 1480]
motor = { poles = 4 }
rotor = [{ name = "impeller", kind = "pump", blades = 6 }]
bearing = [{ name = "6309" }]
channel = [{ name = "a1", unit = "g" }, { name = "a2", unit = "g" }, { name = "a3", unit = "g" }]
"""
# Three speeds, each held for 90 s, with ramps of 10 s between them.
_DUTY = tuple(
    Point(100.0 * n + time, speed, speed**2)
    for n, speed in enumerate((1.0, 0.8, 0.6))
    for time in (0, 90)
)


def score_races() -> Iterator[Race]:
    gearbox = workload.machine_file()
    training = workload.recording(gearbox, workload.TRAINING_SECONDS, seed=0)
    paths = [workload.recording(gearbox, SECONDS, faulty=faulty) for faulty in (False, True)]
    yield from _races("Gearbox", gearbox, training, paths, (20, 15))

    pump = workload.scratch() / "inverter-pump.toml"
    pump.write_text(_PUMP)
    spalled = (Fault("outer_race", severity=0.9),)
    training, *paths = (
        workload.simulated(pump, f"inverter-pump-{seed}", Schedule(_DUTY, faults), SECONDS, seed)
        for seed, faults in enumerate([(), (), spalled])
    )
    yield from _races("Inverter-fed pump", pump, training, paths, (10, 10))


def _races(
    name: str, machine: Path, training: Path, paths: list[Path], targets: tuple[int, int]
) -> Iterator[Race]:
    """`paths` and `targets` are for the healthy machine and then for the faulty one."""
    model = load_bundle(workload.trained(machine, training))
    stack = _UsualStack(_windows(training, workload.TRAINING_SECONDS))
    for faulty, path, target in zip((False, True), paths, targets, strict=True):
        yield Race(
            f"{name}, {'faulty' if faulty else 'healthy'}",
            partial(_score, model, path),
            {"SciPy + scikit-learn": partial(stack.judge, _windows(path, PEER_WINDOWS))},
            target,
            partial(_check, faulty),
            pieces=(SECONDS, PEER_WINDOWS),
        )


def _score(model: Model, path: Path) -> list[Reading]:
    return [reading for _, reading in score_recordings(model, [path])]


def _check(faulty: bool, readings: list[Reading], theirs: Float64s) -> None:
    assert len(readings) == SECONDS
    judged = sum(reading.health is not None for reading in readings)
    assert judged >= 0.9 * SECONDS, f"only {judged} windows were judged"  # ramps are not
    alarms = [e for reading in readings for e in reading.events if e.severity != "info"]
    assert bool(alarms) == faulty, f"alarms: {alarms}"
    levels = [reading.values["a1.rms"] for reading in readings[:PEER_WINDOWS]]
    within(1e-3)(levels, theirs[:, 0])


def _windows(path: Path, count: int) -> Float32s:
    rate = soundfile.info(path).samplerate
    samples = soundfile.read(path, count * rate, dtype="float32")[0]
    return np.ascontiguousarray(samples.reshape(count, rate, -1).transpose(0, 2, 1))


class _UsualStack:
    def __init__(self, healthy: Float32s) -> None:
        rows = np.array([_features(window) for window in healthy])
        scaler = preprocessing.StandardScaler().fit(rows)
        self._mean, self._scale = scaler.mean_, scaler.scale_
        rows = scaler.transform(rows)
        self._osvm = svm.OneClassSVM(nu=0.05).fit(rows)
        self._forest = ensemble.IsolationForest(random_state=0).fit(rows)
        self._pca = decomposition.PCA(8).fit(rows)

    def judge(self, windows: Float32s) -> Float64s:
        return np.array([self._judge(window) for window in windows])

    def _judge(self, window: Float32s) -> list[Any]:
        features = _features(window)
        row = ((features - self._mean) / self._scale)[None]
        components = self._pca.transform(row)[0]
        return [
            features[0],
            self._osvm.score_samples(row)[0],
            self._forest.score_samples(row)[0],
            (components**2 / self._pca.explained_variance_).sum(),
            np.square(row).sum() - np.square(components).sum(),
        ]


def _features(window: Float32s) -> Float64s:
    channels, rate = window.shape
    centred = window - window.mean(axis=1, keepdims=True)
    square = centred * centred
    variance = square.mean(axis=1)
    skewness = np.vecdot(square, centred) / (rate * variance**1.5)
    kurtosis = np.vecdot(square, square) / (rate * variance**2)
    psd = scipy.signal.welch(centred, rate, nperseg=8192)[1]
    envelope = abs(scipy.fft.rfft(abs(scipy.signal.hilbert(centred)))[:, 1:1025])
    bands = [np.log(s.reshape(channels, 16, -1).sum(axis=2)) for s in (psd[:, 1:], envelope)]
    return np.concatenate([np.sqrt(variance), skewness, kurtosis, np.ravel(bands)], dtype=float)
