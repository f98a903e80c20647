"""The LSTM kernel beside LiteRT and ONNX Runtime, each given the whole batch in one call."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, numpy_helper

from benchmarks.scorer_races import onnx_session
from benchmarks.timing import Call, Race, within
from gearwarden.kernels.lstm import GATES
from gearwarden.models.arrays import Float32s
from gearwarden.models.lstm.network import Network, Quantized
from gearwarden.models.lstm.tflite import to_tflite
from gearwarden.models.machine.lstm_settings import LstmSettings

# Sequences, and the ratio to reach. The paper judges 4,300 in one run.
TARGETS = {"1 sequence": (1, 2), "4,300 sequences": (4300, 4)}
# ONNX Runtime is fastest where a batch's gates stay in the cache.
ONNX_BATCH = 100


def random_network(rng: np.random.Generator, inputs: int, units: int) -> Network:
    def draw(*shape: int) -> Float32s:
        return rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)

    rows = GATES * units
    direct, recurrent = Quantized.of(draw(rows, inputs)), Quantized.of(draw(rows, units))
    return Network(direct, recurrent, draw(rows), Quantized.of(4 * draw(2, units)), draw(2))


def lstm_races() -> Iterator[Race]:
    rng, usual, scales = np.random.default_rng(0), LstmSettings(), np.ones(1, np.float32)
    network = random_network(rng, 1, usual.units)
    session = onnx_session(to_onnx(network))
    for name, (count, target) in TARGETS.items():
        sequences = rng.standard_normal((count, usual.sequence, 1), np.float32)
        yield Race(
            f"LSTM, {usual.units} units, {name} of {usual.sequence}",
            partial(network.classifier(scales), sequences),
            {
                "LiteRT": _by_litert(to_tflite(network, scales, usual.sequence, count), sequences),
                "ONNX Runtime": _by_onnx(session, sequences),
            },
            target,
            within(absolute=1e-4),
        )


def to_onnx(network: Network) -> bytes:
    """(steps, sequences, inputs) in, (1, sequences, 2) out."""

    def reordered(rows: Float32s) -> Float32s:
        admit, keep, news, show = np.split(rows, GATES)
        return np.concatenate([admit, show, keep, news])[None]

    constants = {
        "inputs": reordered(network.input_weights.values()),
        "recurrent": reordered(network.recurrent_weights.values()),
        "bias": np.hstack([reordered(network.bias), np.zeros_like(network.bias)[None]]),
        "dense": network.dense_weights.values().T,
        "dense_bias": network.dense_bias,
    }
    operands = ["samples", "inputs", "recurrent", "bias"]
    graph = helper.make_graph(
        [
            helper.make_node("LSTM", operands, ["", "last"], hidden_size=network.units),
            helper.make_node("MatMul", ["last", "dense"], ["product"]),
            helper.make_node("Add", ["product", "dense_bias"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["classes"]),
        ],
        "lstm",
        [helper.make_tensor_value_info("samples", TensorProto.FLOAT, [None, None, network.inputs])],
        [helper.make_tensor_value_info("classes", TensorProto.FLOAT, [1, None, 2])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def _by_onnx(session: Any, sequences: Float32s) -> Call:
    feeds = [
        {"samples": sequences[first : first + ONNX_BATCH].transpose(1, 0, 2).copy()}
        for first in range(0, len(sequences), ONNX_BATCH)
    ]
    return lambda: [session.run(None, feed)[0][0, :, 1] for feed in feeds]


def _by_litert(content: bytes, sequences: Float32s) -> Call:
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def classify() -> Any:
        interpreter.reset_all_variables()
        interpreter.set_tensor(source, sequences)
        interpreter.invoke()
        return interpreter.get_tensor(result)[:, 1]

    return classify
