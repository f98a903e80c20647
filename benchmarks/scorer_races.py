"""The one-class SVM and the forests beside ONNX Runtime, TL2cgen and scikit-learn."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
import tl2cgen
import treelite
from sklearn import decomposition, ensemble, svm

from benchmarks.timing import Call, Race, within
from gearwarden.kernels.dpca import dpca_statistics
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.scorers.forest import Forest
from gearwarden.tools.benchmarks.workload import scratch
from gearwarden.tools.training.scorers.forest import export_isolation_forest, export_random_forest
from gearwarden.tools.training.scorers.osvm import export_osvm

WIDTH = 20
BATCHES = {"1 row": 1, "1,000 rows": 1000}


def onnx_session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def scorer_races() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, WIDTH))
    probes = (1.2 * rng.normal(size=(1000, WIDTH))).astype(np.float32)
    yield from _osvm_races(svm.OneClassSVM(nu=0.1, gamma=1 / WIDTH).fit(rows), probes)

    yield from _pca_races(decomposition.PCA(8).fit(rows), probes)

    isolation = ensemble.IsolationForest(random_state=0).fit(rows)
    offset = isolation.offset_
    yield from _forest_races(
        "Isolation forest",
        4,
        export_isolation_forest(isolation),
        {
            "scikit-learn": lambda rows: partial(isolation.score_samples, rows),
            "ONNX Runtime": _by_onnx(isolation, "scores"),
            "TL2cgen": _by_tl2cgen(isolation, scratch() / "isolation-forest.so"),
        },
        # ONNX Runtime gives the decision function, and the others the score or its negative.
        lambda theirs: abs(theirs.ravel() + (offset if theirs.ndim == 2 else 0)),
        probes,
    )

    labels = rows[:, 0] + rows[:, 1] * rows[:, 2] > 0
    random = ensemble.RandomForestClassifier(random_state=0).fit(rows[:1000], labels[:1000] * 1)
    yield from _forest_races(
        "Random forest",
        2,
        export_random_forest(random),
        {
            "scikit-learn": lambda rows: partial(random.predict_proba, rows),
            "ONNX Runtime": _by_onnx(random, "probabilities", zipmap=False),
            "TL2cgen": _by_tl2cgen(random, scratch() / "random-forest.so"),
        },
        lambda theirs: theirs[..., 1],
        probes,
    )


def _pca_races(model: Any, probes: Float32s) -> Iterator[Race]:
    centre, variances = model.mean_, model.explained_variance_
    loadings = np.ascontiguousarray(model.components_)

    def by_numpy(rows: Float64s) -> tuple[Float64s, Float64s]:
        centred = rows - centre
        squares = np.square(centred @ loadings.T)
        return squares @ (1 / variances), np.vecdot(centred, centred) - squares.sum(axis=1)

    for batch, count in BATCHES.items():
        rows = probes[:count].astype(np.float64)
        yield Race(
            f"T² and SPE, {len(loadings)} components, {batch}",
            partial(dpca_statistics, rows, centre, loadings, variances),
            {"NumPy": partial(by_numpy, rows)},
            2,
            within(1e-9),
        )


def _osvm_races(model: Any, probes: Float32s) -> Iterator[Race]:
    ours, by_onnx = export_osvm(model), _by_onnx(model, "scores")

    def check(scores: Float64s, decisions: Any) -> None:
        sums = model.dual_coef_.sum() * np.exp(-scores)
        within(absolute=1e-3)(sums - model.offset_, decisions)

    for batch, count in BATCHES.items():
        rows = probes[:count].astype(np.float64)
        yield Race(
            f"One-class SVM, {len(ours.vectors)} vectors × {WIDTH}, {batch}",
            partial(ours.score, rows),
            {
                "scikit-learn": partial(model.decision_function, rows),
                "ONNX Runtime": by_onnx(probes[:count]),
            },
            4,
            check,
        )


def _forest_races(
    name: str,
    target: float,
    ours: Forest,
    peers: dict[str, Callable[[Float32s], Call]],
    as_ours: Callable[[Any], Any],
    probes: Float32s,
) -> Iterator[Race]:
    for batch, count in BATCHES.items():
        yield Race(
            f"{name}, {len(ours.roots)} trees, {batch}",
            partial(ours.score, probes[:count].astype(np.float64)),
            {peer: prepare(probes[:count]) for peer, prepare in peers.items()},
            target,
            lambda scores, theirs: within(absolute=1e-5)(scores, as_ours(theirs)),
        )


def _by_onnx(model: Any, output: str, **options: bool) -> Callable[[Float32s], Call]:
    converted = skl2onnx.to_onnx(
        model,
        np.zeros((1, WIDTH), np.float32),
        options=options or None,
        target_opset={"": 17, "ai.onnx.ml": 3},
    )
    session = onnx_session(converted.SerializeToString())
    return lambda rows: lambda: session.run([output], {"X": rows})[0]


def _by_tl2cgen(model: Any, library: Path) -> Callable[[Float32s], Call]:
    if not library.exists():
        trees = treelite.sklearn.import_model(model)
        warnings.filterwarnings("ignore", module="tl2cgen")  # of a long build
        tl2cgen.export_lib(trees, "gcc", library, {"quantize": 1}, options=["-march=native"])
    predictor = tl2cgen.Predictor(library, nthread=1)
    # Its input matrix is built outside the timing, which favours it.
    return lambda rows: partial(predictor.predict, tl2cgen.DMatrix(rows.astype(np.float64)))
