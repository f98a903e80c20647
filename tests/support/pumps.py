"""Simulated pumps, from the affinity laws and a first-order thermal model.

They share nothing with the product's simulator.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from gearwarden.models.bundle.model import Model
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.telemetry.fit import fit_telemetry

UNITS = {
    "current": "A",
    "voltage": "V",
    "winding": "°C",
    "vibration": "mm/s",
    "pressure": "bar",
    "flow": "m3/h",
    "ambient": "°C",
    "speed": "rpm",
}
MOTOR = ("current", "voltage", "winding", "vibration")
PUMP = (*MOTOR, "pressure", "flow")
DAY = 86400


@dataclass(frozen=True)
class History:
    step: float = 60  # seconds between rows
    training: int = 1440
    rows: int = 4000
    channels: tuple = PUMP
    run: float = 0  # mean seconds of a run; 0 never stops
    rest: float = 0
    speeds: tuple = (1.0,)
    later_speeds: tuple = ()  # after training
    ramp: float = 2  # seconds from rest to full speed
    hydraulic_lag: float = 2
    cold: bool = False
    daily: float = 3  # kelvin either way
    season: float = 0  # kelvin gained by the end
    shake: float = 1.6  # mm/s
    wander: float = 0.04  # of the vibration level
    steps: tuple = ()  # (channel, resolution)
    missing: float = 0
    every: tuple = ()  # (channel, rows between its values)
    limits: tuple = ()  # (channel, low, high)
    fault: str = ""
    growth: int = 1  # rows from its onset to its full size


def lagged(values, seconds, step, first=None):
    keep = np.exp(-step / seconds)
    start = values[0] if first is None else first
    return lfilter([1 - keep], [1, -keep], values, zi=[keep * start])[0]


def speed_of(history, count, rng):
    wanted = []
    while len(wanted) < count:
        trained = len(wanted) < history.training
        speeds = history.speeds if trained else history.later_speeds or history.speeds
        for speed in rng.permutation(speeds):
            seconds = (history.run or 150 * history.step) * rng.uniform(0.6, 1.4)
            wanted += [speed] * round(seconds / history.step)
            wanted += [0.0] * round(history.rest * rng.uniform(0.6, 1.4) / history.step)
    speed, most = np.array(wanted[:count]), history.step / history.ramp
    for i in range(1, count):
        speed[i] = np.clip(speed[i], speed[i - 1] - most, speed[i - 1] + most)
    return speed


def simulate(history, seed):
    """The rows, and the row at which the fault begins."""
    rng, step = np.random.default_rng(seed), history.step
    count = history.training + history.rows
    onset = history.training + history.rows // 4
    size = np.clip((np.arange(count) - onset + 1) / history.growth, 0, 1)

    def fault(name):
        return size * (name in history.fault.split("+"))

    def noise(deviation):
        return deviation * rng.normal(size=count)

    def drift(deviation, seconds):
        wide = deviation / np.sqrt(np.tanh(step / seconds / 2))
        return lagged(noise(wide), seconds, step, deviation * rng.normal())

    speed = speed_of(history, count, rng)
    on, dry = speed > 0, fault("dry")
    day = np.sin(2 * np.pi * (np.arange(count) * step / DAY + rng.random()))
    ambient = 18 + history.daily * day + np.linspace(0, history.season, count) + drift(0.7, 2e4)
    supply = (1 - 0.015 * day + drift(0.006, 1800)) * (1 - 0.16 * fault("sag"))
    torque = speed**2 * (1 + drift(0.02, 900)) * (1 - 0.75 * dry) * (1 + 0.4 * fault("drag"))
    current = on * np.hypot(0.33 * supply, 0.94 * torque / supply)
    heat = 45 * on * (0.3 + 0.7 * current**2) + 25 * fault("cooling") * on
    if history.ramp < 10:  # started direct on line
        current *= 1 + 5 * (np.diff(speed, prepend=speed[0]) > 0) * (step < 10)
    shake = history.shake * (0.04 + speed) * np.exp(drift(history.wander, 3600) + noise(0.05))
    shake *= (1 + 1.2 * fault("bearing")) * (1 + 3 * (rng.random(count) < 0.003))
    delivered = lagged(speed * (1 - 0.97 * dry), history.hydraulic_lag, step)
    head = lagged(speed**2 * (1 - 0.96 * dry), history.hydraulic_lag, step)
    values = {
        "current": 14 * current * (1 + noise(0.01)) + np.abs(noise(0.02)),
        "voltage": 400 * supply + noise(1),
        "winding": lagged(ambient + heat, 1500, step, ambient[0] if history.cold else None)
        + noise(0.15),
        "vibration": shake,
        "pressure": 4 * head * (1 + drift(0.01, 900)) + noise(0.02),
        "flow": 30 * delivered * (1 + drift(0.015, 900) + noise(0.01)),
        "ambient": ambient + noise(0.1),
        "speed": 2900 * speed + on * noise(2),
    }
    for name, resolution in history.steps:
        values[name] = np.round(values[name] / resolution) * resolution
    for name, rows in history.every:
        values[name][np.arange(count) % rows > 0] = np.nan
    for name, column in values.items():
        column[fault(f"frozen {name}") > 0] = column[onset]
        column[fault(f"lost {name}") > 0] = np.nan
        column[fault(f"zero {name}") > 0] = 0
        column[rng.random(count) < history.missing] = np.nan
    return np.column_stack([values[name] for name in history.channels]), onset


def call_outs(history, seed):
    """The row of each, counted from the fault's onset, with its event."""
    rows, onset = simulate(history, seed)
    limits = {name: {"low": low, "high": high} for name, low, high in history.limits}
    channels = (Channel(name, UNITS[name], **limits.get(name, {})) for name in history.channels)
    machine = Machine("pump", tuple(channels), "telemetry")
    training, rest = np.split(rows, [history.training])
    model = Model(machine=machine, telemetry=fit_telemetry(machine, training), summary={})
    readings = Pipeline(machine, model, None, origin="history").feed(rest)
    return [
        (row - onset, event)
        for row, reading in enumerate(readings, history.training)
        for event in reading.events
        if event.event == "raise" and event.severity != "info"
    ]


STEADY = History()
SHIFTS = History(run=8 * 3600, rest=10 * 3600, cold=True, training=2880)
FAST = History(step=1, training=3600, rows=6000)
CYCLING = replace(FAST, run=400, rest=300)
VARIABLE = History(speeds=(0.6, 0.8, 1.0), ramp=30)
COARSE = (("current", 1), ("voltage", 5), ("winding", 1), ("vibration", 1), ("pressure", 0.5))
HEALTHY = {
    "steady, a row a minute": STEADY,
    "steady, a row a second": FAST,
    "30 training rows": replace(STEADY, training=30),
    "200 training rows": replace(STEADY, training=200),
    "30 training rows, a row a second": replace(FAST, training=30),
    "200 training rows from cold": replace(STEADY, training=200, cold=True),
    "40 training rows from cold": replace(STEADY, training=40, cold=True),
    "ten minutes from cold, a row a second": replace(FAST, training=600, cold=True),
    "shifts": SHIFTS,
    "no stop in training": replace(SHIFTS, training=200),
    "short cycles": CYCLING,
    "short cycles, safety limits": replace(
        CYCLING, ramp=7, hydraulic_lag=6, limits=(("current", 9, 18), ("pressure", 3, 6))
    ),
    "a standby pump, on 3% of the time": History(run=1800, rest=DAY * 0.7, training=8000),
    "slow ramps": replace(CYCLING, ramp=60),
    "slow ramps, none in training": replace(FAST, run=1500, rest=300, ramp=60, training=400),
    "slow pressure build-up": replace(CYCLING, hydraulic_lag=20),
    "slow build-up, none in training": replace(
        FAST, run=1500, rest=300, hydraulic_lag=20, training=400
    ),
    "three speeds": VARIABLE,
    "three speeds, damped meters": replace(
        FAST, speeds=(0.6, 0.8, 1.0), run=1500, training=9000, ramp=10, hydraulic_lag=15
    ),
    "slower than in training": replace(STEADY, later_speeds=(0.35, 0.5, 0.7, 0.93), ramp=30),
    "a little faster than in training": replace(STEADY, later_speeds=(1.06,), ramp=30),
    "slow ramps, safety limits": replace(
        CYCLING, ramp=60, hydraulic_lag=6, limits=(("current", 9, 18), ("pressure", 3, 6))
    ),
    "slower, pressure only": replace(
        STEADY, later_speeds=(0.35, 0.5, 0.93), ramp=30, channels=(*MOTOR, "pressure")
    ),
    "summer, with an ambient channel": replace(STEADY, season=25, channels=(*PUMP, "ambient")),
    "summer, without one": replace(STEADY, season=25),
    "hot days after a short training": replace(STEADY, daily=7, training=200),
    "a smooth machine": replace(STEADY, shake=0.4, wander=0.12, training=200),
    "coarse meters": replace(STEADY, steps=COARSE, shake=1.2, wander=0.12, training=60),
    "half the values missing": replace(STEADY, missing=0.5),
    "a thermometer read every 10 rows": replace(FAST, every=(("winding", 10),)),
    "a thermometer read every 60 rows": replace(FAST, every=(("winding", 60),)),
}
FAULTY = {
    f"{fault}, {name}": replace(history, fault=fault, growth=growth)
    for fault, growth in (("cooling", 1), ("bearing", 2000), ("drag", 2000), ("dry", 5), ("sag", 1))
    for name, history in {
        "steady": STEADY,
        "30 training rows": replace(STEADY, training=30),
        "shifts": SHIFTS,
        "a row a second": FAST,
        "three speeds": VARIABLE,
    }.items()
} | {
    "cooling, over a month": History(step=600, rows=6000, fault="cooling", growth=4320),
    "cooling, 40 rows from cold": History(training=40, cold=True, fault="cooling"),
    "bearing, a standby pump": History(run=1800, rest=DAY * 0.7, training=8000, fault="bearing"),
    "bearing, a smooth machine": History(shake=0.4, fault="bearing", growth=2000),
    "dry, slow ramps": replace(CYCLING, ramp=60, fault="dry"),
    "dry, slow build-up": replace(CYCLING, hydraulic_lag=20, fault="dry"),
    "dry, no pressure or flow meter": History(channels=MOTOR, fault="dry"),
    "sag, slower than in training": History(later_speeds=(0.7,), ramp=30, fault="sag"),
    "frozen winding": History(fault="frozen winding"),
    "frozen vibration": History(fault="frozen vibration"),
    "zero vibration": History(fault="zero vibration"),
    "zero current": History(fault="zero current"),
    "lost winding": History(fault="lost winding"),
}
