"""What a model has learned. Each method only calls it, so all four kinds are explained alike."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from gearwarden.models.arrays import Float64s

Predict = Callable[[Float64s], Float64s]


def permutation_importance(
    predict: Predict, rows: Float64s, target: Float64s, rng: np.random.Generator
) -> Float64s:
    """How much R² falls when one input is shuffled."""
    repeats = int(np.clip(8000 // len(rows), 1, 20))
    rows, target = np.tile(rows[:8000], (repeats, 1)), np.tile(target[:8000], repeats)
    error = np.mean((target - predict(rows)) ** 2)
    losses = [
        np.mean((target - predict(_with(rows, [i], rng.permutation(rows)))) ** 2) - error
        for i in range(rows.shape[1])
    ]
    return np.array(losses) / (target.var() or np.inf)


def shap_values(
    predict: Predict, rows: Float64s, background: Float64s, rng: np.random.Generator
) -> Float64s:
    """Shapley values against the background rows, by sampling orders of the inputs.

    Each order is also walked backwards, which makes the result exact for interactions of two
    inputs. A row's values sum to its prediction less the background's mean.
    """
    count, width = rows.shape
    values = np.zeros((count, width))
    for start in background:
        forward = rng.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
        for turn in (forward, width - 1 - forward):  # when each input takes the row's value
            taken = turn[:, None, :] < np.arange(width + 1)[:, None]
            path = predict(np.where(taken, rows[:, None, :], start).reshape(-1, width))
            values += np.take_along_axis(np.diff(path.reshape(count, width + 1)), turn, axis=1)
    return values / (2 * len(background))


def interactions(
    predict: Predict, rows: Float64s, inputs: list[int], rng: np.random.Generator
) -> list[tuple[int, int, float]]:
    """For each pair, strongest first: the share of the model's variance that needs both at once.

    This is the total interaction index of Liu and Owen, from mixed second differences.
    """
    other = rng.permutation(rows)
    plain = predict(rows)
    single = {i: predict(_with(rows, [i], other)) for i in inputs}
    pairs = []
    for i, j in combinations(inputs, 2):
        joint = predict(_with(rows, [i, j], other)) - single[i] - single[j] + plain
        pairs.append((i, j, float(np.mean(joint**2) / 4 / (plain.var() or np.inf))))
    return sorted(pairs, key=lambda pair: -pair[2])


def partial_dependence(
    predict: Predict, rows: Float64s, background: Float64s, pair: tuple[int, int], steps: int = 15
) -> tuple[Float64s, Float64s, Float64s]:
    """Two axes over the range of `rows`, and the mean prediction at [second, first]."""
    low, high = np.quantile(rows[:, pair], [0.01, 0.99], axis=0)
    first, second = np.linspace(low, high, steps).T
    grid = np.tile(background, (steps, steps, 1, 1))
    grid[..., pair[0]] = first[None, :, None]
    grid[..., pair[1]] = second[:, None, None]
    surface = predict(grid.reshape(-1, rows.shape[1])).reshape(steps, steps, -1).mean(axis=2)
    return first, second, surface


def _with(rows: Float64s, columns: list[int], other: Float64s) -> Float64s:
    mixed = rows.copy()
    mixed[:, columns] = other[:, columns]
    return mixed
