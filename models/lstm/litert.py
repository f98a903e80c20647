"""The LiteRT engine: runs the exported network, or any .tflite classifier of sequences."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from gearwarden.models.arrays import Float32s
from gearwarden.models.errors import InputError

# An int8 softmax is off by up to 1/256 for each class.
SUM_TOLERANCE = 0.05


class LiteRtClassifier:
    """The file takes one (1, steps, channels) or (1, steps) tensor, of floats or quantized.

    It gives class probabilities with "normal" first, or the one probability of "abnormal".
    """

    def __init__(self, content: bytes, origin: str) -> None:
        self._origin = origin
        try:
            # The default delegate has no LSTM, and announces itself on standard error.
            self._interpreter = Interpreter(
                model_content=content,
                num_threads=1,
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{origin}: LiteRT cannot load it: {error}") from error
        inputs = self._interpreter.get_input_details()
        outputs = self._interpreter.get_output_details()
        shapes = [tensor["shape"].tolist() for tensor in inputs]
        if len(shapes) != 1 or len(shapes[0]) not in (2, 3) or shapes[0][0] != 1 or 0 in shapes[0]:
            raise InputError(f"{origin}: its input must be [[1, steps, channels]], not {shapes}")
        if len(outputs) != 1:
            raise InputError(f"{origin}: it has {len(outputs)} outputs; a classifier has one")
        self._input, self._output = inputs[0], outputs[0]
        for tensor in (self._input, self._output):
            if tensor["dtype"] != np.float32 and not tensor["quantization"][0]:
                raise InputError(f"{origin}: {tensor['name']!r} is neither float32 nor quantized")
        self.steps: int = shapes[0][1]
        self.channels: int = shapes[0][2] if len(shapes[0]) == 3 else 1

    def __call__(self, sequences: Float32s) -> Float32s:
        feed = sequences.reshape(len(sequences), *self._input["shape"])
        if self._input["dtype"] != np.float32:
            scale, zero = self._input["quantization"]
            span = np.iinfo(self._input["dtype"])
            feed = np.clip(np.rint(feed / scale) + zero, span.min, span.max).astype(span.dtype)
        answers = []
        for sequence in feed:
            self._interpreter.reset_all_variables()  # the fused LSTM keeps its state otherwise
            self._interpreter.set_tensor(self._input["index"], sequence)
            try:
                self._interpreter.invoke()
            except RuntimeError as error:
                raise InputError(f"{self._origin}: LiteRT cannot run it: {error}") from error
            answers.append(self._interpreter.get_tensor(self._output["index"]).ravel())
        classes = np.array(answers, np.float32)
        if self._output["dtype"] != np.float32:
            scale, zero = self._output["quantization"]
            classes = (classes - zero) * np.float32(scale)
        if classes.shape[1] == 1:
            classes = np.hstack([1 - classes, classes])
        if (classes < -SUM_TOLERANCE).any() or (abs(classes.sum(1) - 1) > SUM_TOLERANCE).any():
            raise InputError(
                f"{self._origin}: its output is not a probability; end it in a softmax or sigmoid"
            )
        return np.asarray(1 - classes[:, 0], np.float32)
