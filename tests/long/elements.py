"""How often each fault of a pump, fan, belt, motor or planetary stage is named, on random machines.

    python tests/long/elements.py [--machines 50] [--first 2000] [--no-baseline] [--tacho] [--list]

Each machine is recorded by the simulator and by a second synthesiser. The rules were chosen on
machines numbered under 2000. It ends with status 0 if 90% of each of these faults is named, under
1% of all faulty records get a wrong name, and no healthy one gets any.
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.plants import TYPES, Case, cases, examined, from_textbook, random_plant, simulated

OLDER = ("unbalance", "misalignment", "looseness", "outer_race")
HEALTHY_RECORDS = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--machines", type=int, default=50, help="of each type")
    parser.add_argument("--first", type=int, default=2000)
    parser.add_argument("--types", nargs="+", default=TYPES, choices=TYPES)
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--tacho", action="store_true", help="else the signal gives the speed")
    parser.add_argument("--list", action="store_true", help="print each miss and wrong name")
    args = parser.parse_args()
    passed = True
    for synthesiser in (simulated, from_textbook):
        counts = defaultdict(Counter)
        for what in args.types:
            for seed in range(args.first, args.first + args.machines):
                judge(random_plant(what, seed, args.tacho), synthesiser, counts, args)
        print(f"{synthesiser.__name__:16} records  named  wrong")
        for label, count in sorted(counts.items()):
            print(f"  {label:14} {count['records']:7} {count['named']:6} {count['wrong']:6}")
        healthy = counts.pop("healthy")
        total = sum(counts.values(), Counter())
        passed &= not healthy["wrong"] and total["wrong"] < 0.01 * total["records"]
        new = [count for label, count in counts.items() if label not in OLDER]
        passed &= all(count["named"] >= 0.9 * count["records"] for count in new)
    print("passed" if passed else "FAILED")
    return int(not passed)


def judge(plant, synthesiser, counts, args):
    baseline = None if args.no_baseline else examined(plant, Case(), synthesiser, seed=0).metrics
    sizes = np.random.default_rng(plant.build)
    for seed, case in enumerate([*[Case()] * (HEALTHY_RECORDS - 1), *cases(plant.machine)], 1):
        size = sizes.uniform(0.7, 1.5)
        if case.kind == "outer_race" and synthesiser is from_textbook:
            continue
        diagnosis = examined(plant, case, synthesiser, baseline, seed, size)
        names = {(finding.fault, finding.part) for finding in diagnosis.findings}
        if case.wheel:  # where two wheels share a rate, both are rightly named
            names = {case[:2] if case.wheel in part else (fault, part) for fault, part in names}
        allowed = {case[:2], ("bearing", case.part)}
        named, wrong = bool(names & allowed), bool(names - allowed)
        counts[case.label].update(records=1, named=named, wrong=wrong)
        if args.list and (wrong or (case.kind and not named)):
            speed = f"{diagnosis.rpm / plant.rpm:.3f}" if diagnosis.rpm else "unknown"
            drive = "inverter" if plant.machine.rpm_range else "mains"
            print(plant.machine.name, plant.build, drive, case.label, case.part, speed, *names)


if __name__ == "__main__":
    sys.exit(main())
