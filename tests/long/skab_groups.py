"""Do the telemetry defaults hold on SKAB files that had no say in choosing them?

For each group of files, the best settings on the other groups are judged on that group alone.
Run from the repository: PYTHONPATH=tests python tests/long/skab_groups.py
"""

from itertools import product

import numpy as np

from support import ROOT
from support.telemetry import (
    SKAB,
    SKAB_TRAINING_ROWS,
    confusion,
    f1_and_false_alarms,
    judged,
    read_skab,
    skab_files,
    telemetry_machine,
)

DEFAULT = (10, 3.0)
GRID = list(product((5, 10, 20), (2.0, 3.0, 4.0)))
MOST_FALSE_ALARMS = 0.135


def show(label, counts):
    f1, false_alarms = f1_and_false_alarms(counts)
    print(f"{label}: F1 {f1:.3f}, false alarms {false_alarms:.1%}")


def merit(counts):
    f1, false_alarms = f1_and_false_alarms(counts)
    return false_alarms <= MOST_FALSE_ALARMS, f1


def main():
    files = skab_files(ROOT.parent / "shared/data/tables/skab")
    groups = np.array([path.parent.name for path in files])
    counts = {setting: [] for setting in GRID}
    warnings = 0
    for path in files:
        training, rest = np.split(read_skab(path), [SKAB_TRAINING_ROWS])
        for setting in GRID:
            machine = telemetry_machine(SKAB, window=setting[0], deviations=setting[1])
            levels, _ = judged(machine, training[:, :8], rest[:, :8])
            counts[setting].append(confusion(levels, rest[:, 8]))
            warnings += confusion(levels == 2, rest[:, 8]) * (setting == DEFAULT)
    counts = {setting: np.array(found) for setting, found in counts.items()}
    for setting in GRID:
        show(f"window and deviations {setting}", counts[setting].sum(axis=0))
    show("defaults, warnings alone", warnings)
    held_out = 0
    for group in np.unique(groups):
        best = max(GRID, key=lambda setting: merit(counts[setting][groups != group].sum(axis=0)))
        held_out += counts[best][groups == group].sum(axis=0)
        show(f"{group} with the defaults", counts[DEFAULT][groups == group].sum(axis=0))
        show(f"{group} with {best} from the others", counts[best][groups == group].sum(axis=0))
    show("each group with the others' choice, pooled", held_out)


if __name__ == "__main__":
    main()
