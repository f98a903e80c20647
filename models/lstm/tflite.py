"""The network as a .tflite file, written straight from LiteRT's schema.

The int8 weights reach the fused LSTM through DEQUANTIZE operators, which run once. Handed the
int8 tensors themselves, the operator would also round its input and state at every step, and
would no longer be the model on which the limit was set.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from gearwarden.kernels.lstm import GATES
from gearwarden.models.arrays import Float32s
from gearwarden.models.lstm.network import Network, Quantized

SCHEMA_VERSION = 3
ABSENT = -1
TENSOR_TYPES = {"float32": "FLOAT32", "int8": "INT8", "int32": "INT32"}
# Scales for each row came with this version of DEQUANTIZE.
OPERATOR_VERSIONS = {"DEQUANTIZE": 5}


def to_tflite(network: Network, scales: Float32s, steps: int, batch: int = 1) -> bytes:
    """(batch, steps, channels) samples in; the softmax of (normal, abnormal) out."""
    graph, units = _Graph(), network.units
    shape = batch, steps, network.inputs
    samples = graph.tensor("samples", shape)
    scaled = graph.apply("MUL", [samples, graph.constant("gain", 1 / scales)], shape, "Mul")

    gates = [slice(gate * units, (gate + 1) * units) for gate in range(GATES)]
    operands = [scaled]
    operands += [graph.weights("input_weights", network.input_weights, rows) for rows in gates]
    operands += [graph.weights("recurrent", network.recurrent_weights, rows) for rows in gates]
    operands += [ABSENT] * 3  # peepholes
    operands += [graph.constant("bias", network.bias[rows]) for rows in gates]
    operands += [ABSENT] * 2  # projection
    operands += [graph.tensor(name, (batch, units), variable=True) for name in ("hidden", "cell")]
    operands += [ABSENT] * 4  # layer normalisation
    every_step = graph.apply(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        (batch, steps, units),
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
    )

    last_step = graph.constant("last_step", np.array([steps - 1], np.int32))
    last = graph.apply("GATHER", [every_step, last_step], (batch, 1, units), "Gather", axis=1)
    dense = graph.weights("dense_weights", network.dense_weights, slice(None))
    bias = graph.constant("dense_bias", network.dense_bias)
    logits = graph.apply("FULLY_CONNECTED", [last, dense, bias], (batch, 2), "FullyConnected")
    softmax = graph.apply("SOFTMAX", [logits], (batch, 2), "Softmax", beta=1.0)
    return graph.finish(samples, softmax)


class _Graph:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers = [schema.BufferT()]  # the first is empty by convention
        self._operator_names: list[str] = []

    def tensor(self, name: str, shape: tuple[int, ...], variable: bool = False) -> int:
        name = f"{name}_{len(self._tensors)}"
        self._tensors.append(schema.TensorT(name=name, shape=list(shape), isVariable=variable))
        return len(self._tensors) - 1

    def constant(self, name: str, array: NDArray[Any]) -> int:
        index = self.tensor(name, array.shape)
        self._tensors[index].type = getattr(schema.TensorType, TENSOR_TYPES[array.dtype.name])
        self._tensors[index].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return index

    def weights(self, name: str, matrix: Quantized, rows: slice) -> int:
        counts, scales = matrix.counts[rows], matrix.scales[rows]
        stored = self.constant(name, counts)
        self._tensors[stored].quantization = schema.QuantizationParametersT(
            scale=scales, zeroPoint=np.zeros(scales.size, np.int64)
        )
        return self.apply("DEQUANTIZE", [stored], counts.shape, "Dequantize")

    def apply(
        self, operator: str, inputs: list[int], shape: tuple[int, ...], kind: str, **options: float
    ) -> int:
        if operator not in self._operator_names:
            self._operator_names.append(operator)
        output = self.tensor(operator.lower(), shape)
        self._operators.append(
            schema.OperatorT(
                opcodeIndex=self._operator_names.index(operator),
                inputs=inputs,
                outputs=[output],
                builtinOptionsType=getattr(schema.BuiltinOptions, f"{kind}Options"),
                builtinOptions=getattr(schema, f"{kind}OptionsT")(**options),
            )
        )
        return output

    def finish(self, source: int, result: int) -> bytes:
        codes = []
        for name in self._operator_names:
            code, version = getattr(schema.BuiltinOperator, name), OPERATOR_VERSIONS.get(name, 1)
            codes.append(
                schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)
            )
        main = schema.SubGraphT(
            tensors=self._tensors, inputs=[source], outputs=[result], operators=self._operators
        )
        model = schema.ModelT(
            version=SCHEMA_VERSION,
            operatorCodes=codes,
            subgraphs=[main],
            description="gearwarden LSTM",
            buffers=self._buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
