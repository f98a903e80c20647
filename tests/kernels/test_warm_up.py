"""After the warm-up, no history needs another kernel; and none is compiled out of reach."""

import sys

import numpy as np
import pytest
from msgspec import structs
from numba.core.dispatcher import Dispatcher

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.warm_up import warm_up
from gearwarden.tools.simulator.schedule import FAULT_KINDS, Fault
from gearwarden.tools.training.train import train
from support import machines, plants, telemetry

CURRENTS = tuple(Channel(name, "A") for name in "uvw")
WAVEFORM_MACHINES = [
    *machines.PLANT,
    machines.machine("with-temperature", Channel("bearing", "degC", role="telemetry")),
    machines.machine("with-currents", *CURRENTS, gears=()),
    Machine("currents", CURRENTS, sample_rate=4000, rpm=1470),
    Machine("no-speed", (machines.ACCELERATION,), sample_rate=4096),
    *(
        structs.replace(plants.random_plant(kind, 0).machine, sample_rate=4096)
        for kind in plants.TYPES
    ),
]
# Steady, a ramp, a stop, and another speed.
DUTY = ((0,), (12,), (18, 0.85), (24, 0.85), (25, 0), (28, 0), (29, 0.7))


def kernels():
    for name, module in list(sys.modules.items()):
        if name.startswith("gearwarden.kernels."):
            for value in list(vars(module).values()):
                if isinstance(value, Dispatcher) and value.py_func.__module__ == name:
                    yield f"{name.rpartition('.')[2]}.{value.__name__}", value


def loaded():
    return {(name, types) for name, kernel in kernels() for types in kernel.signatures}


def warmed(machine, model):
    """What a fresh process would hold after its warm-up."""
    for _, kernel in kernels():
        kernel._reset_overloads()
    warm_up(machine, model, machine.sample_rate)
    return loaded()


def files(entries):
    return {name.partition(".")[0] for name, _ in entries}


@pytest.mark.parametrize("machine", WAVEFORM_MACHINES, ids=lambda machine: machine.name)
def test_a_failing_machine_needs_no_further_kernel(machine, tmp_path):
    turning = machine if machine.speed_span() else structs.replace(machine, rpm=1480)
    kinds = {kind for kind, _ in turning.faults()} & set(FAULT_KINDS)
    faults = [Fault(kind, severity=0.6, onset=6) for kind in sorted(kinds)]
    histories = [machines.signal(turning, 40, *some, points=DUTY) for some in ([], faults)]
    healthy = machines.save(tmp_path / "healthy.wav", machine, [machines.signal(turning, 40)])
    for model in (None, train(machine, [healthy])):
        ready = warmed(machine, model)
        for history, dtype in zip(histories, (np.float64, np.float32), strict=True):
            pipeline = Pipeline(machine, model, machine.sample_rate, origin="")
            pipeline.feed(history.astype(dtype))
            pipeline.spectra()
        assert not sorted(name for name, _ in loaded() - ready)
        if not model:
            assert not files(ready) & {"osvm", "forest", "dpca", "levels"}
        assert ("current" in files(ready)) == (CURRENTS[0] in machine.channels)
        if machine.name == "no-speed" or (model and machine.name == "currents"):
            assert not files(ready) & {"envelope", "orders"}


@pytest.mark.parametrize("method", ["envelope", "paper"])
def test_failing_telemetry_needs_no_further_kernel(method, tmp_path):
    machine = telemetry.telemetry_machine(method=method)
    healthy = telemetry.write_rows(tmp_path / "rows.csv", telemetry.MOTOR, telemetry.motor(600))
    rows = telemetry.motor(600, 1) * np.repeat([1, 1.5, 0, 1], 150)[:, None]
    for model in (None, train(machine, [healthy])):
        ready = warmed(machine, model)
        Pipeline(machine, model, None, origin="").feed(rows)
        assert not sorted(name for name, _ in loaded() - ready)
        assert files(ready) <= {"telemetry", "dpca", "forest"}
