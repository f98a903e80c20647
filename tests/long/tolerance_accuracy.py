"""Held-out R², ranking and interval coverage of `tolerance fit` on invented functions.

PYTHONPATH=tests python tests/long/tolerance_accuracy.py [ROWS] [FIRST_SEED]
"""

import sys

import numpy as np

from gearwarden.tools.tolerance.fit import fit_tolerances, split
from gearwarden.tools.tolerance.search import r_squared
from support.invented_functions import FUNCTIONS, invent

rows = int(sys.argv[1]) if sys.argv[1:] else 5000
first_seed = int(sys.argv[2]) if sys.argv[2:] else 0
print("function            best R²  short by  (plain XGBoost)  drivers first  covers test, fresh")
for seed, (name, (_, drivers)) in enumerate(FUNCTIONS.items(), first_seed):
    whole, clean = invent(name, rows + 50_000, seed, noise_grows=seed % 3 == 0)
    data = type(whole)(**vars(whole) | {"rows": whole.rows[:rows], "values": whole.values[:rows]})
    fit = fit_tolerances(data)
    test = split(data.values, np.random.default_rng(0))[1]
    best = r_squared(data.values[test], clean[test])
    ranked = set(list(fit.importance)[: len(drivers)]) == {f"x{i}" for i in drivers}
    fresh, truth = whole.rows[rows:], whole.values[rows:]
    low, high = fit.model.interval.around(fresh, fit.model.predictor.predict(fresh))
    print(
        f"{name:20}{best:7.3f}{best - fit.chosen.r2:10.3f}{best - fit.scores[2].r2:17.3f}"
        f"{ranked!s:>15}{fit.coverage:13.1%}{np.mean((low <= truth) & (truth <= high)):7.1%}",
        *fit.notes,
        flush=True,
    )
