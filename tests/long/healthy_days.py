"""Simulated healthy machines through stops, ramps, load steps, knocks, neighbours and standby.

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
from gearwarden.tools.simulator.schedule import Neighbour, duty_speeds, plant_duty
from gearwarden.tools.simulator.simulator import Simulator
from support.machines import PLANT, inverter_pump, trained_on

DAY = 86400
PUMP = inverter_pump("pump-inverter", 8192)
MACHINES = (*PLANT, PUMP)
# In turn: alone, beside a machine that comes and goes, and mostly on standby while that runs.
SETTINGS = ("alone", "neighbour", "standby")


def duty(machine, setting, seconds, seed, hold, neighbour_rpm):
    neighbour = None if setting == "alone" else Neighbour(neighbour_rpm, strength=0.3)
    speeds = {"speeds": duty_speeds(machine)} if machine.motor else {}
    standby = setting == "standby"
    return plant_duty(seconds, seed, hold=hold, neighbour=neighbour, standby=standby, **speeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=30, help="in all, shared among the machines")
    parser.add_argument("--machines", type=int, default=15)
    parser.add_argument("--hold", type=float, default=900, help="mean seconds between changes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=[machine.name for machine in MACHINES])
    args = parser.parse_args()
    plant = [machine for machine in MACHINES if not args.only or machine.name in args.only]
    seconds = args.days * DAY / args.machines
    call_outs = 0
    for number in range(args.machines):
        machine, build = plant[number % len(plant)], args.seed + number
        # Too short to meet every speed and load, as real commissioning is, and with no neighbour.
        setting, rpm = SETTINGS[number // len(plant) % 3], (2950, 1470, 985)[number % 3]
        trained = duty(machine, "alone", 1800, 1000 + build, 120, rpm)
        with tempfile.TemporaryDirectory() as folder:
            model = trained_on(machine, Path(folder), trained, 1800, build=build)
        schedule = duty(machine, setting, seconds, build, args.hold, rpm)
        life = Simulator(machine, schedule, seed=1, build=build)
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
            f"{machine.name} {build}, {setting}: {len(model.baseline.regimes)} regimes, "
            f"{dict(states)}, highest rise {highest:.1f} dB, raised {dict(raised)}",
            flush=True,
        )
    print(f"{args.days:g} simulated machine-days: {call_outs} call-outs")
    return bool(call_outs)


if __name__ == "__main__":
    sys.exit(main())
