"""Simulated machines, and models trained on them."""

from msgspec import structs

from gearwarden.agent.protocol.waveform_file import WaveformWriter
from gearwarden.models.machine.description import Bearing, Channel, GearPair, Machine, Motor, Rotor
from gearwarden.tools.simulator.schedule import Knock, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train

ACCELERATION = Channel("a1", "g")
BEARING = Bearing("motor", elements=9, element_diameter=7.94, pitch_diameter=39.04)
GEARS = (GearPair("stage1", (19, 47)),)


def machine(name, *others, gears=GEARS):
    return Machine(
        name=name,
        channels=(ACCELERATION, *others),
        sample_rate=4096,
        rpm=1480,
        gear_pairs=gears,
        bearings=(BEARING,),
    )


PLANT = (
    machine("gearbox"),
    machine("gearbox-tacho", Channel("tacho", "V", role="tacho")),
    machine(
        "gearbox-drive", Channel("rpm", "rpm", role="speed"), Channel("load", "%", role="load")
    ),
    machine("motor", gears=()),
)


def inverter_pump(name, sample_rate):
    return structs.replace(
        machine(name, gears=()),
        sample_rate=sample_rate,
        rpm=None,
        rpm_range=(560, 1800),
        motor=Motor(supply_hz=50, poles=4),
        rotors=(Rotor("impeller", "pump", blades=7),),
    )


def save(path, machine, blocks):
    names, units = zip(*((c.name, c.unit) for c in machine.channels), strict=True)
    writer = WaveformWriter(path, names, units, machine.sample_rate, 1.8e9)
    for block in blocks:
        writer.write(block)
    writer.close()
    return path


def trained_on(machine, folder, schedule=None, seconds=40, build=0):
    simulator = Simulator(machine, schedule, seed=100, build=build)
    return train(machine, [save(folder / "healthy.wav", machine, simulator.blocks(seconds))])


def signal(machine, seconds, *faults, points=((0,),), knocks=(), seed=1):
    """`points` holds (time, speed, load) tuples, and `knocks` times."""
    schedule = Schedule(
        tuple(Point(*point) for point in points), faults, tuple(Knock(t, 2) for t in knocks)
    )
    return Simulator(machine, schedule, seed=seed).read(seconds)


def call_outs(events):
    return [e for e in events if e.event == "raise" and e.severity != "info"]
