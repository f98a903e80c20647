"""`score` on three phase currents, beside the same kind of work with SciPy and scikit-learn."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
from sklearn import decomposition, ensemble, svm

from benchmarks.timing import Race, within
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.events import Reading
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.benchmarks import workload

SECONDS = 300
PEER_WINDOWS = 12  # it looks at the sidebands as often and for as long as we do: twice in these
_SEQUENCES = np.exp(2j * np.pi / 3) ** np.outer([1, 2, 0], range(3)) / 3


def current_races() -> Iterator[Race]:
    for rate in (5000, 25_600):
        machine = workload.scratch() / f"motor-{rate}.toml"
        channels = "".join(f'[[channel]]\nname = "{name}"\nunit = "A"\n' for name in "uvw")
        machine.write_text(f'name = "motor"\nsample_rate = {rate}\nrpm = 1470\n{channels}')
        model = load_bundle(workload.trained(machine))
        healthy = workload.recording(machine, workload.TRAINING_SECONDS, seed=0)
        stack = _UsualStack(_windows(healthy, rate, workload.TRAINING_SECONDS))
        path = workload.recording(machine, SECONDS)
        yield Race(
            f"Motor, three currents at {rate / 1000:g} kHz",
            partial(_score, model, path),
            {"SciPy + scikit-learn": partial(stack.judge, _windows(path, rate, PEER_WINDOWS))},
            10,
            _check,
            pieces=(SECONDS, PEER_WINDOWS),
        )


def _score(model: Model, path: Path) -> list[Reading]:
    return [reading for _, reading in score_recordings(model, [path])]


def _check(readings: list[Reading], theirs: Float64s) -> None:
    assert all(reading.health == 100 for reading in readings), "windows went unjudged"
    ours = [reading.values["negative_sequence_percent"] for reading in readings[:PEER_WINDOWS]]
    within(0.05)(ours, 100 * theirs[:, 0])


def _windows(path: Path, rate: int, count: int) -> Float32s:
    samples = soundfile.read(path, count * rate, dtype="float32")[0]
    return np.ascontiguousarray(samples.reshape(count, rate, 3).transpose(0, 2, 1))


class _UsualStack:
    def __init__(self, healthy: Float32s) -> None:
        rows = np.array([_features(window) for window in healthy])
        self._mean, self._scale = rows.mean(axis=0), rows.std(axis=0) + 1e-9
        rows = (rows - self._mean) / self._scale
        self._osvm = svm.OneClassSVM(nu=0.05).fit(rows)
        self._forest = ensemble.IsolationForest(random_state=0).fit(rows)
        self._pca = decomposition.PCA(8).fit(rows)

    def judge(self, windows: Float32s) -> Float64s:
        answers, sideband = [], 0.0
        for i, window in enumerate(windows):
            features = _features(window)
            row = ((features - self._mean) / self._scale)[None]
            if i % 6 == 0:
                sideband = _sideband(windows[:, 0].ravel(), len(windows))
            scores = self._osvm.score_samples(row)[0], self._forest.score_samples(row)[0]
            answers.append([features[0], sideband, *scores, *self._pca.transform(row)[0]])
        return np.array(answers)


def _features(window: Float32s) -> Float64s:
    rate = window.shape[1]
    square = np.square(window - window.mean(axis=1, keepdims=True))
    variance = square.mean(axis=1)
    kurtosis = np.vecdot(square, square) / (rate * variance**2)
    psd = scipy.signal.welch(window, rate, nperseg=1024)[1]
    spectrum = scipy.fft.rfft(window * scipy.signal.windows.hann(rate))
    positive, negative, zero = abs(_SEQUENCES @ spectrum[:, abs(spectrum[0]).argmax()])
    bands = np.log(psd[:, 1:].reshape(3, 16, -1).sum(axis=2)).ravel()
    return np.concatenate([[negative / positive, zero / positive], variance, kurtosis, bands])


def _sideband(current: Float32s, seconds: int) -> float:
    spectrum = abs(scipy.fft.rfft(current * scipy.signal.windows.hann(len(current))))
    supply = int(spectrum.argmax())
    return float(spectrum[supply - 8 * seconds : supply - 3].max() / spectrum[supply])
