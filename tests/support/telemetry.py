"""Telemetry machines for tests, and the SKAB protocol."""

import numpy as np

from gearwarden.models.bundle.model import Model
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.telemetry.fit import fit_telemetry

MOTOR = {"current": "A", "voltage": "V", "temperature": "°C", "humidity": "%", "vibration": "mm/s"}
PUMP = {"current": "A", "pressure": "bar", "winding": "°C", "vibration": "mm/s", "flow": "m3/h"}
SENSOR = {"velocity": "mm/s", "housing": "°C"}
SKAB = {
    "Accelerometer1RMS": "g",
    "Accelerometer2RMS": "g",
    "Current": "A",
    "Pressure": "bar",
    "Temperature": "°C",
    "Thermocouple": "°C",
    "Voltage": "V",
    "Volume Flow RateRMS": "l/min",
}
SKAB_TRAINING_ROWS = 400


def telemetry_machine(units=MOTOR, high=None, **settings):
    channels = [Channel(name, unit, high=(high or {}).get(name)) for name, unit in units.items()]
    return Machine("motor", tuple(channels), "telemetry", telemetry=TelemetrySettings(**settings))


def machine_file(path, units, extra=""):
    channels = (f'[[channel]]\nname = "{name}"\nunit = "{unit}"\n' for name, unit in units.items())
    path.write_text(f'name = "motor"\nkind = "telemetry"\n{"".join(channels)}{extra}', "utf-8")
    return path


def skab_files(folder):
    return [path for path in sorted(folder.glob("*/*.csv")) if path.parent.name != "anomaly-free"]


def read_skab(path):
    """The eight channels, then the authors' labels where there are any."""
    return np.genfromtxt(path, delimiter=";", skip_header=1)[:, 1:]


def confusion(anomalous, truth):
    """True and false positives, false and true negatives."""
    anomalous, truth = np.asarray(anomalous, bool), np.asarray(truth, bool)
    pairs = (anomalous, truth), (anomalous, ~truth), (~anomalous, truth), (~anomalous, ~truth)
    return np.array([np.sum(said & real) for said, real in pairs])


def f1_and_false_alarms(counts):
    hits, false, missed, quiet = counts
    return 2 * hits / (2 * hits + false + missed), false / (false + quiet)


def motor(count, seed=0):
    """A steady, healthy motor, in the order of MOTOR."""
    noise = np.random.default_rng(seed).normal(size=(count, 5))
    return [10, 230, 60, 45, 2] + noise * [0.1, 1, 0.3, 1, 0.04]


def judged(machine, training, rows):
    """0, 1 for info or 2 for warning for each row, and the last row's departure."""
    judge = fit_telemetry(machine, training).start(machine)
    departures = [judge.judge(row)[1] for row in rows]
    return np.array([1 + one.harmful if one else 0 for one in departures]), departures[-1]


def called_out(levels):
    return bool((np.convolve(levels == 2, np.ones(5)) == 5).any())


def write_rows(path, names, rows):
    np.savetxt(path, rows, "%.7g", ",", header=",".join(names), comments="")
    return path


def described(units, **extras):
    """A telemetry machine. `extras` gives a channel's further keys, and "iso" the machine's."""
    iso = extras.pop("iso", None)
    channels = tuple(Channel(name, unit, **extras.get(name, {})) for name, unit in units.items())
    return Machine("pump", channels, "telemetry", iso=iso)


def watched(machine, training, rows):
    """The pipeline's readings, and its events that are more than `info`. `training` may be None."""
    model = None
    if training is not None:
        model = Model(machine=machine, telemetry=fit_telemetry(machine, training))
    readings = Pipeline(machine, model, None, origin="test").feed(rows)
    return readings, [e for one in readings for e in one.events if e.severity != "info"]


def pump(count, seed=0):
    """A steady, healthy pump, in the order of PUMP."""
    noise = np.random.default_rng(seed).normal(size=(count, 5))
    return [14, 4, 60, 1.8, 30] + noise * [0.15, 0.03, 0.2, 0.08, 0.3]


def bursts(hours, step, level=1.8, idle=0.1, seed=0):
    """Velocity and temperature of a machine that runs two minutes an hour, a row each `step` s."""
    rng = np.random.default_rng(seed)
    running = (np.arange(hours * 3600) + 1800) % 3600 < 120
    share = running.reshape(-1, step).mean(axis=1)
    velocity = np.maximum(level * share, idle) * np.exp(0.08 * rng.normal(size=len(share)))
    return np.column_stack([velocity.round(2), 30 + 0.2 * rng.normal(size=len(share))])
