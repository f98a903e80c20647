"""A .tflite classifier that shares nothing with our own export."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def dense_classifier(weights, ending, quantized=False, rectified=False, bias=0.0):
    """(1, steps) -> dense layer -> `ending`. Quantized, it takes and gives int8."""
    classes, steps = weights.shape
    tensors, operators, codes = [schema.TensorT(name="in", shape=[1, steps])], [], []
    buffers = [schema.BufferT()]

    def constant(array):
        buffers.append(schema.BufferT(data=np.frombuffer(array.astype("<f4").tobytes(), np.uint8)))
        tensors.append(schema.TensorT(name="c", shape=list(array.shape), buffer=len(buffers) - 1))
        return len(tensors) - 1

    def apply(name, inputs, width, kind=None, **options):
        code = getattr(schema.BuiltinOperator, name)
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        tensors.append(schema.TensorT(name=name, shape=[1, width]))
        operator = schema.OperatorT(len(codes) - 1, inputs, [len(tensors) - 1])
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")(**options)
        operators.append(operator)
        return len(tensors) - 1

    def as_int8(index, scale, zero):
        tensors[index].type = schema.TensorType.INT8
        tensors[index].quantization = schema.QuantizationParametersT(
            scale=[scale], zeroPoint=[zero]
        )

    last = 0
    if quantized:
        as_int8(0, 1 / 30, 3)
        last = apply("DEQUANTIZE", [last], steps)
    if rectified:
        last = apply("ABS", [last], steps)
    operands = [last, constant(weights), constant(np.full(classes, bias))]
    last = apply("FULLY_CONNECTED", operands, classes, "FullyConnected")
    options = {"kind": "Softmax", "beta": 1.0} if ending == "SOFTMAX" else {}
    last = apply(ending, [last], classes, **options)
    if quantized:
        last = apply("QUANTIZE", [last], classes)
        as_int8(last, 1 / 256, -128)

    graph = schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[last], operators=operators)
    model = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
