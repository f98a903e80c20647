"""Follows `predict --target-tri` on fresh simulated pairs, and measures the KTE that results.

PYTHONPATH=tests python tests/long/tolerance_advice.py MODEL_FITTED_ON_SIMULATE
"""

import sys
from pathlib import Path

import numpy as np

from gearwarden.tools.tolerance import kinematics
from gearwarden.tools.tolerance.model import load_model
from gearwarden.tools.tolerance.tighten import tighten

TARGET = 0.3

model = load_model(Path(sys.argv[1]))
rng = np.random.default_rng(99)
rows = kinematics.sample_inputs(4000, rng)
rows = rows[model.tri(model.predictor.predict(rows)) > 0.5]
tightened = tighten(model, rows, TARGET)
for name, inputs in (("before", rows), ("after", tightened)):
    kte = np.concatenate(list(kinematics.simulate_outputs(inputs, rng)))[:, 0]
    print(f"{name}: {len(rows)} pairs, mean TRI by the kinematic model {model.tri(kte).mean():.3f}")
reached = model.tri(model.predictor.predict(tightened)) <= TARGET + 1e-9
changes = (tightened != rows).sum(axis=1).mean()
print(f"{reached.mean():.1%} reach {TARGET} by the model, with {changes:.1f} changes")
