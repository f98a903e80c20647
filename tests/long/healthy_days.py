"""Simulated healthy machines through starts, stops, ramps, load steps and knocks.

    python tests/long/healthy_days.py [--days 30]

Every second of signal is judged. Exits 1 if anything calls a person out.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import plant_duty
from gearwarden.tools.simulator.simulator import Simulator
from support.machines import PLANT, trained_on

DAY = 86400


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=30, help="in all, shared among the machines")
    parser.add_argument("--machines", type=int, default=12)
    parser.add_argument("--hold", type=float, default=900, help="mean seconds between changes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=[machine.name for machine in PLANT])
    args = parser.parse_args()
    plant = [machine for machine in PLANT if not args.only or machine.name in args.only]
    seconds = args.days * DAY / args.machines
    call_outs = 0
    for number in range(args.machines):
        machine, build = plant[number % len(plant)], args.seed + number
        # Too short to meet every speed and load, as real commissioning is.
        duty = plant_duty(1800, 1000 + build, hold=120)
        with tempfile.TemporaryDirectory() as folder:
            model = trained_on(machine, Path(folder), duty, 1800, build=build)
        life = Simulator(machine, plant_duty(seconds, build, hold=args.hold), seed=1, build=build)
        pipeline = Pipeline(machine, model, machine.sample_rate, origin="days")
        states, raised, highest = Counter(), Counter(), -100
        for block in life.blocks(seconds):
            for reading in pipeline.feed(block):
                states[reading.state] += 1
                highest = max(highest, reading.scores.get("rise", highest))
                for event in reading.events:
                    if event.event == "raise":
                        raised[f"{event.alarm} {event.severity}"] += 1
                    if event.event == "raise" and event.severity != "info":
                        call_outs += 1
                        print(f"  {event.seconds:.0f} s: {event.message}")
        print(
            f"{machine.name} {build}: {len(model.baseline.regimes)} regimes, {dict(states)}, "
            f"highest rise {highest:.1f} dB, raised {dict(raised)}",
            flush=True,
        )
    print(f"{args.days:g} simulated machine-days: {call_outs} call-outs")
    return bool(call_outs)


if __name__ == "__main__":
    sys.exit(main())
