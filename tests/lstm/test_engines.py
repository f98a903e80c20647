"""The numba kernel against the textbook equations, LiteRT and the older tflite-runtime."""

import json
import os
import subprocess

import msgspec
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from scipy.special import expit, softmax

from gearwarden.models.errors import InputError
from gearwarden.models.lstm.litert import LiteRtClassifier
from gearwarden.models.lstm.model import Lstm
from gearwarden.models.lstm.network import Network, Quantized
from support.simulated import TWO_STAGES, channel, machine_from
from support.tflite_files import dense_classifier


def random_lstm(inputs=1, units=14, steps=100):
    rng = np.random.default_rng(units)

    def draw(*shape):
        return (1.5 * rng.standard_normal(shape) / shape[-1] ** 0.5).astype(np.float32)

    weights = Quantized.of(draw(4 * units, inputs)), Quantized.of(draw(4 * units, units))
    network = Network(*weights, draw(4 * units), Quantized.of(3 * draw(2, units)), draw(2) / 9)
    scales = rng.uniform(0.5, 2, inputs).astype(np.float32)
    return Lstm(channels=tuple("abc"[:inputs]), steps=steps, scales=scales, network=network)


def textbook(lstm, sequences):
    net = lstm.network
    w, u, dense = (
        q.counts * q.scales[:, None].astype(float)
        for q in (net.input_weights, net.recurrent_weights, net.dense_weights)
    )
    h = c = np.zeros((len(sequences), u.shape[1]))
    for x in (sequences / lstm.scales).transpose(1, 0, 2):
        i, f, g, o = np.split(x @ w.T + h @ u.T + net.bias, 4, axis=1)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
    return softmax(h @ dense.T + net.dense_bias, axis=1)[:, 1]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("engine", ["numba", "litert"])
@pytest.mark.parametrize(
    ("inputs", "units", "steps", "count"),
    [(1, 14, 100, 37), (1, 1, 2, 17), (3, 16, 30, 16), (2, 17, 50, 35), (3, 40, 20, 1)],
)
def test_each_engine_follows_the_equations(engine, inputs, units, steps, count):
    lstm = random_lstm(inputs, units, steps)
    sequences = (
        noise(count, steps, inputs) * np.geomspace(0.1, 100, count, dtype="f4")[:, None, None]
    )
    found = lstm.classifier(engine)(sequences)
    np.testing.assert_allclose(found, textbook(lstm, sequences), atol=2e-5)


def test_quantizing_moves_a_weight_by_half_a_step_at_most():
    matrix = noise(8, 20) * np.array([0, 1e-6, 1, 1, 1, 1, 1, 1e3], np.float32)[:, None]
    error = abs(Quantized.of(matrix).values() - matrix).max(axis=1)
    assert (error <= abs(matrix).max(axis=1) / 253).all()


def test_the_file_holds_one_fused_lstm_and_only_int8_matrices():
    model = schema.ModelT.InitFromPackedBuf(random_lstm().export())
    (graph,) = model.subgraphs
    codes = [model.operatorCodes[op.opcodeIndex].builtinCode for op in graph.operators]
    assert codes.count(schema.BuiltinOperator.UNIDIRECTIONAL_SEQUENCE_LSTM) == 1
    matrices = [tensor.type for tensor in graph.tensors if tensor.buffer and len(tensor.shape) == 2]
    assert matrices == [schema.TensorType.INT8] * 9


IN_TFLITE_RUNTIME = """
import sys, numpy
from tflite_runtime.interpreter import Interpreter
lstm, answers = Interpreter(sys.argv[1]), []
lstm.allocate_tensors()
for sequence in numpy.load(sys.argv[2]):
    lstm.reset_all_variables()
    lstm.set_tensor(lstm.get_input_details()[0]["index"], sequence[None])
    lstm.invoke()
    answers.append(float(lstm.get_tensor(lstm.get_output_details()[0]["index"])[0, 1]))
print(answers)
"""


def test_the_file_runs_in_tflite_runtime(tmp_path):
    python = os.environ.get("TFLITE_RUNTIME_PYTHON")
    if not python:
        pytest.skip("TFLITE_RUNTIME_PYTHON names no Python with tflite-runtime and NumPy 1")
    lstm, sequences = random_lstm(2), noise(20, 100, 2)
    (tmp_path / "m.tflite").write_bytes(lstm.export())
    np.save(tmp_path / "x.npy", sequences)
    command = [python, "-c", IN_TFLITE_RUNTIME, "m.tflite", "x.npy"]
    answers = json.loads(subprocess.check_output(command, cwd=tmp_path))
    np.testing.assert_allclose(answers, lstm.classifier()(sequences), atol=2e-5)


def test_the_score_is_the_share_of_abnormal_sequences_whatever_the_offset():
    lstm = msgspec.structs.replace(random_lstm(), channels=("b",))
    runner = lstm.start(machine_from(TWO_STAGES + channel("b", "Nm")))
    window = noise(2, 5050)
    sequences = (window[1] - window[1].mean())[:5000].reshape(50, 100, 1)
    expected = np.mean(textbook(lstm, sequences) > 0.5)
    assert 0 < expected < 1
    assert runner.score(window) == runner.score(window + 500) == expected
    window[1, 7] = np.inf
    assert np.isnan(runner.score(window))


@pytest.mark.parametrize(
    "change",
    [
        {"bias": np.zeros(55, np.float32)},
        {"dense_bias": np.array([0, np.nan], np.float32)},
        {"recurrent_weights": Quantized.of(noise(56, 15))},
        {"input_weights": Quantized.of(noise(52, 1))},
    ],
)
def test_weights_that_do_not_fit_never_reach_the_kernel(change):
    with pytest.raises(ValueError, match=r"shape|finite"):
        msgspec.structs.replace(random_lstm().network, **change)


@pytest.mark.parametrize(
    ("ending", "quantized"), [("SOFTMAX", False), ("LOGISTIC", False), ("SOFTMAX", True)]
)
def test_other_classifiers_run_through_litert(ending, quantized):
    weights, sequences = noise(3 if ending == "SOFTMAX" else 1, 40) / 4, noise(30, 40, 1)
    logits = sequences[:, :, 0] @ weights.T
    expected = 1 - softmax(logits, axis=1)[:, 0] if ending == "SOFTMAX" else expit(logits[:, 0])
    classify = LiteRtClassifier(dense_classifier(weights, ending, quantized), "own.tflite")
    np.testing.assert_allclose(classify(sequences), expected, atol=0.03 if quantized else 1e-5)


def test_a_file_that_is_no_classifier_is_refused():
    with pytest.raises(InputError, match=r"own\.tflite: LiteRT cannot load"):
        LiteRtClassifier(random_lstm().export()[:2000], "own.tflite")
    with pytest.raises(InputError, match="not a probability"):
        LiteRtClassifier(dense_classifier(noise(2, 40), "RELU"), "own.tflite")(noise(9, 40, 1))
