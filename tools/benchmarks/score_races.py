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

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.events import Reading
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.benchmarks import workload
from gearwarden.tools.benchmarks.timing import Race, within
from gearwarden.tools.benchmarks.workload import CHANNELS, RATE, TRAINING_SECONDS

SECONDS = 300
PEER_WINDOWS = 10  # it does the same for every window, so a few tell its cost


def score_races() -> Iterator[Race]:
    machine = workload.machine_file()
    model = load_bundle(workload.trained(machine))
    stack = _UsualStack(_windows(workload.recording(machine, TRAINING_SECONDS, seed=0)))
    for faulty in (False, True):
        path = workload.recording(machine, SECONDS, faulty=faulty)
        yield Race(
            f"One window of `score`, {'faulty' if faulty else 'healthy'}",
            partial(_score, model, path),
            {"SciPy + scikit-learn": partial(stack.judge, _windows(path, PEER_WINDOWS))},
            10,
            partial(_check, faulty),
            pieces=(SECONDS, PEER_WINDOWS),
        )


def _score(model: Model, path: Path) -> list[Reading]:
    return [reading for _, reading in score_recordings(model, [path])]


def _check(faulty: bool, readings: list[Reading], theirs: Float64s) -> None:
    assert len(readings) == SECONDS
    assert all(reading.scores for reading in readings[PEER_WINDOWS:]), "windows went unjudged"
    alarms = [e for reading in readings for e in reading.events if e.severity != "info"]
    assert bool(alarms) == faulty, f"alarms: {alarms}"
    levels = [reading.values["a1.rms"] for reading in readings[:PEER_WINDOWS]]
    within(1e-3)(levels, theirs[:, 0])


def _windows(path: Path, count: int = TRAINING_SECONDS) -> Float32s:
    samples = soundfile.read(path, count * RATE, dtype="float32")[0]
    return np.ascontiguousarray(samples.reshape(count, RATE, CHANNELS).transpose(0, 2, 1))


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
    centred = window - window.mean(axis=1, keepdims=True)
    square = centred * centred
    variance = square.mean(axis=1)
    skewness = np.vecdot(square, centred) / (RATE * variance**1.5)
    kurtosis = np.vecdot(square, square) / (RATE * variance**2)
    psd = scipy.signal.welch(centred, RATE, nperseg=8192)[1]
    envelope = abs(scipy.fft.rfft(abs(scipy.signal.hilbert(centred)))[:, 1:1025])
    bands = [np.log(s.reshape(CHANNELS, 16, -1).sum(axis=2)) for s in (psd[:, 1:], envelope)]
    return np.concatenate([np.sqrt(variance), skewness, kurtosis, np.ravel(bands)], dtype=float)
