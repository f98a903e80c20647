"""Tables whose best possible R² and true drivers are known, because we made them up."""

import numpy as np

from gearwarden.tools.tolerance.dataset import Dataset
from gearwarden.tools.tolerance.model import Variable

# name: (function of the inputs, its drivers)
FUNCTIONS = {
    "product": (lambda x: x[2] * x[9], {2, 9}),
    "two products": (lambda x: x[0] * x[1] + 0.7 * x[5] * x[12], {0, 1, 5, 12}),
    "triple product": (lambda x: x[3] * x[7] * x[11], {3, 7, 11}),
    "checkerboard": (lambda x: np.sign(x[4]) * np.sign(x[8]), {4, 8}),
    "wave times input": (lambda x: np.sin(2 * x[1]) * x[6] + 0.5 * np.abs(x[13]), {1, 6, 13}),
    "sine of a product": (lambda x: np.sin(x[0] * x[14]) + 0.3 * x[5] ** 2, {0, 5, 14}),
    "distance": (lambda x: np.hypot(x[2] + x[3], x[10] - x[4]), {2, 3, 4, 10}),
    "largest": (lambda x: np.abs(x[[1, 8, 9]]).max(axis=0), {1, 8, 9}),
    "ratio": (lambda x: x[4] / (0.5 + np.abs(x[6] * x[12])), {4, 6, 12}),
    "threshold": (lambda x: (x[2] > 0.5) * x[10] * x[13] + 0.3 * np.exp(x[5] / 2), {2, 5, 10, 13}),
    "one strong driver": (lambda x: 5 * x[7] + x[0] * x[3], {0, 3, 7}),
}


def invent(name, rows, seed, noise=0.35, noise_grows=False):
    """The data set, and the noiseless target. `noise` is relative to the target's spread."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1.7, 1.7, (15, rows)) if seed % 2 else rng.normal(size=(15, rows)).clip(-3, 3)
    function = FUNCTIONS[name][0]
    clean = function(x) / function(x).std()
    size = noise * (0.3 + 0.7 * np.abs(clean - clean.mean()) if noise_grows else 1)
    inputs = [Variable(f"x{i}", "um") for i in range(15)]
    values = 20 + clean + size * rng.normal(size=rows)
    return Dataset(inputs, Variable("kte", "urad"), 5 * x.T, values, False, False, []), 20 + clean
