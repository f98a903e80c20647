"""False call-outs and missed faults of the telemetry defaults, on simulated pumps.

Run from the repository: PYTHONPATH=tests python tests/long/telemetry_histories.py [WORD]
"""

import sys

from support.pumps import FAULTY, HEALTHY, call_outs

SEEDS = range(20, 25)


def main(word=""):
    for name, history in (HEALTHY | FAULTY).items():
        if word not in name:
            continue
        runs = [call_outs(history, seed) for seed in SEEDS]
        false = [[e for row, e in run if row < 0 or not history.fault] for run in runs]
        line = f"{name}: false in {sum(map(bool, false))} of {len(SEEDS)}"
        found = [[(row, e) for row, e in run if row >= 0 and history.fault] for run in runs]
        if history.fault:
            line += f"; caught after {[run[0][0] if run else None for run in found]} rows"
        events = [e for run in false for e in run] or [e for run in found for _, e in run]
        print(line, events[0].message if events else "", sep="  ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
