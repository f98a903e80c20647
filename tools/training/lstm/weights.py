"""Fitting the LSTM's weights with JAX, until the validation loss stops falling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view

from gearwarden.kernels.lstm import GATES
from gearwarden.models.arrays import Float32s
from gearwarden.models.lstm.model import cut_sequences
from gearwarden.models.lstm.network import Classifier, Network, Quantized
from gearwarden.models.machine.lstm_settings import LstmSettings
from gearwarden.tools.progress import progress
from gearwarden.tools.training.lstm.examples import spread

STEPS_PER_CHECK = 100
PATIENCE = 8  # checks without progress before the rate drops; as many again end the training
RATE_DROP = 0.2
MIN_PROGRESS = 1e-3  # in mean cross-entropy
MAX_VALIDATION_SEQUENCES = 1024  # of one class
MAX_GRADIENT_NORM = 1.0

Array = Any


class Weights(NamedTuple):
    """Laid out as in Network."""

    inputs: Array
    recurrent: Array
    bias: Array
    dense: Array
    dense_bias: Array


@dataclass(frozen=True)
class Fit:
    network: Network
    unquantized: Classifier  # of scaled sequences
    steps: int
    converged: bool


def fit_network(
    learn: list[Float32s], validate: list[Float32s], settings: LstmSettings, seed: int = 0
) -> Fit:
    """Each list holds scaled (windows, samples, channels): the normal class, then the abnormal."""
    rng = np.random.default_rng(seed)
    weights = best = _initial_weights(learn[0].shape[2], settings.units, rng)
    optimizer = optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.scale_by_adam())
    state, step, loss = optimizer.init(weights), _stepper(optimizer), jax.jit(_loss)

    # Both classes count alike, however much of each was recorded.
    halves = settings.batch // 2, settings.batch - settings.batch // 2
    labels = np.repeat([0, 1], halves)
    starts = [sliding_window_view(windows, settings.sequence, axis=1) for windows in learn]
    checks = [cut_sequences(windows, settings.sequence) for windows in validate]
    checks = [spread(each, min(MAX_VALIDATION_SEQUENCES, *map(len, checks))) for each in checks]
    check = np.concatenate(checks), np.repeat([0, 1], len(checks[0])), np.float32(1)

    rate, lowest, milestone, idle, done = settings.learning_rate, np.inf, np.inf, 0, 0
    with progress("training the LSTM", unit=" steps") as bar:
        while done < settings.max_steps and idle < 2 * PATIENCE:
            for _ in range(count := min(STEPS_PER_CHECK, settings.max_steps - done)):
                drawn = [
                    each[rng.integers(len(each), size=n), rng.integers(each.shape[1], size=n)]
                    for each, n in zip(starts, halves, strict=True)
                ]
                kept = rng.random((settings.batch, settings.units)) >= settings.dropout
                dropout = kept / np.float32(1 - settings.dropout)
                batch = np.concatenate(drawn).transpose(0, 2, 1)
                weights, state = step(weights, state, rate, batch, labels, dropout)
            done += count
            value = float(loss(weights, *check))
            if value < lowest:
                lowest, best = value, weights
            idle += 1
            if value < milestone - MIN_PROGRESS:
                milestone, idle = value, 0
            if idle == PATIENCE:
                rate *= RATE_DROP
            bar.set_postfix_str(f"validation loss {lowest:.3f}", refresh=False)
            bar.update(count)

    best = Weights(*(np.array(array, np.float32) for array in best))
    inputs, recurrent, dense = map(Quantized.of, (best.inputs, best.recurrent, best.dense))
    network = Network(inputs, recurrent, best.bias, dense, best.dense_bias)

    def unquantized(sequences: Float32s) -> Float32s:
        return np.asarray(jax.nn.softmax(jax.jit(_logits)(best, sequences, np.float32(1)))[:, 1])

    return Fit(network, unquantized, done, idle >= 2 * PATIENCE)


def _initial_weights(inputs: int, units: int, rng: np.random.Generator) -> Weights:
    """Glorot for the inputs, orthogonal for the recurrence, and forget gates that start open."""

    def glorot(rows: int, columns: int) -> Array:
        return rng.uniform(-1, 1, (rows, columns)) * np.sqrt(6 / (rows + columns))

    recurrent = np.linalg.qr(rng.standard_normal((GATES * units, units)))[0]
    bias = np.repeat([0, 1, 0, 0], units)
    arrays = glorot(GATES * units, inputs), recurrent, bias, glorot(2, units), np.zeros(2)
    return Weights(*(jnp.asarray(array, jnp.float32) for array in arrays))


def _logits(weights: Weights, sequences: Array, dropout: Array) -> Array:
    # The batch is the last axis throughout, where the processor's vectors are filled.
    joined = jnp.hstack([weights.inputs, weights.recurrent, weights.bias[:, None]])
    ones = jnp.ones((1, len(sequences)))

    def advance(state: tuple[Array, Array], sample: Array) -> tuple[tuple[Array, Array], None]:
        hidden, cell = state
        admit, keep, news, show = jnp.split(joined @ jnp.vstack([sample, hidden, ones]), GATES)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(admit) * jnp.tanh(news)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    empty = jnp.zeros((weights.recurrent.shape[1], len(sequences)))
    (hidden, _), _ = jax.lax.scan(advance, (empty, empty), sequences.transpose(1, 2, 0))
    return (hidden.T * dropout) @ weights.dense.T + weights.dense_bias


def _loss(weights: Weights, sequences: Array, labels: Array, dropout: Array) -> Array:
    logits = _logits(weights, sequences, dropout)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def _stepper(optimizer: Any) -> Callable[..., tuple[Weights, Any]]:
    def step(weights: Weights, state: Any, rate: float, *batch: Array) -> tuple[Weights, Any]:
        direction, state = optimizer.update(jax.grad(_loss)(weights, *batch), state)
        return jax.tree.map(lambda old, way: old - rate * way, weights, direction), state

    compiled: Callable[..., tuple[Weights, Any]] = jax.jit(step)
    return compiled
