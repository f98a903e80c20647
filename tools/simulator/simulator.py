"""A machine that exists only as numbers: streaming, seeded and fast.

    schedule = Schedule(faults=(Fault("gear_local", "stage1", severity=0.6, onset=20),))
    simulator = Simulator(machine, schedule, seed=1)
    healthy = simulator.read(10)              # seconds -> float32 (samples, channels)
    simulator.skip(600)                       # time passes, as between snapshots
    for block in simulator.blocks(3600): ...  # the same stream, a block at a time

`schedule.py` has `Schedule`, `Point` (speed and load), `Fault`, `Knock`, `Neighbour` and a random
`plant_duty`. `build` picks one individual of the machine's type (its resonances, sensor gains and
bearing slip), and `seed` picks one run of it. The samples do not depend on how reads cut them.
`files.py` writes a stream to disk and `player.py` plays one into a pseudo-terminal.
"""

import math
from collections.abc import Iterator

import numpy as np

from gearwarden.kernels.synthesis import STEP, STRIKE_TAPS, add_strikes, add_tones
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.tools.simulator.currents import Currents
from gearwarden.tools.simulator.excitation import Impacts, Source
from gearwarden.tools.simulator.housing import Housing, Noise
from gearwarden.tools.simulator.motion import Course, Motion
from gearwarden.tools.simulator.process import Meter
from gearwarden.tools.simulator.schedule import Schedule
from gearwarden.tools.simulator.sources import sources
from gearwarden.tools.simulator.supply import current_indices, find_supply

KNOTS_PER_BLOCK = 1024
KNOCK_IMPACT = 150.0  # m/s²
FAR_BEARING = 0.3  # the share that reaches a sensor which is not the bearing's own
BEARING_IN_TORQUE = 0.1  # radial blows hardly twist a shaft
TACHO_VOLTS = 5.0
MAINS_HZ = 50.0
TELEMETRY_RPM = 1470.0
WITHIN_STEP = np.arange(STEP) / STEP


class Simulator:
    """`rate` defaults to the machine's, or to one row a second for telemetry.

    `wander` is the speed's relative standard deviation, and `noise` scales the sensors' own noise.
    `belt_slip` is a sound belt's at rated load. `carrier_hz` puts the motor on an inverter that
    switches so fast; a machine file that implies an inverter gets one anyway.
    """

    def __init__(
        self,
        machine: Machine,
        schedule: Schedule | None = None,
        *,
        rate: float | None = None,
        seed: int = 0,
        build: int = 0,
        wander: float = 0.001,
        noise: float = 1.0,
        rated_torque: float = 500.0,
        belt_slip: float = 0.015,
        carrier_hz: float | None = None,
    ) -> None:
        self._telemetry = machine.kind == "telemetry"
        rate = rate or machine.sample_rate or (1.0 if self._telemetry else None)
        speeds = machine.speed_span()
        rpm = speeds[1] if speeds else TELEMETRY_RPM if self._telemetry else None
        if not (rate and rpm):
            missing = "rpm" if rate else "sample_rate"
            raise InputError(f"to simulate {machine.name!r}, its machine file must give {missing}")
        self.machine, self.rate, self.schedule = machine, float(rate), schedule or Schedule()
        self._floor, self._rated_torque = noise, rated_torque

        motion, hiss, self._chance, meters = np.random.default_rng([0, seed]).spawn(4)
        parts, housings, paths, wiring = np.random.default_rng([1, build]).spawn(4)
        supply = find_supply(machine, rpm, rate, carrier_hz, wiring)
        self._motion = Motion(machine, self.schedule, rpm, supply, belt_slip, wander, motion)
        self._noise = Noise(hiss)
        self._phases = current_indices(machine)
        clamps = [machine.channels[i] for i in self._phases]
        self._currents = (
            Currents(clamps, supply, self.schedule.faults, wiring) if supply and clamps else None
        )
        every_waveform = [] if self._telemetry else machine.indices("waveform")
        waveforms = [i for i in every_waveform if i not in self._phases]
        self._sources = (
            sources(machine, rpm, supply, self.schedule, parts) if every_waveform else []
        )
        self._housings = {
            i: Housing(machine.channels[i].unit, rate, rated_torque, housings) for i in waveforms
        }
        self._meters = {
            i: Meter(channel, rpm, rated_torque, meters)
            for i, channel in enumerate(machine.channels)
            if i not in every_waveform
        }
        self._refuse_invisible_faults(rpm)
        # How many cycles late tones reach each sensor, and how much of each source does.
        self._lags = paths.random(len(machine.channels))
        self._paths = [
            {i: self._reach(source, i) * paths.uniform(0.7, 1.3) for i in waveforms}
            for source in self._sources
        ]
        knocks = sorted((knock.time, knock.strength) for knock in self.schedule.knocks)
        self._knocks = np.array(knocks, np.float64).reshape(-1, 2).T.copy()
        self._late_strikes = np.zeros((len(machine.channels), STRIKE_TAPS), np.float32)
        self._made = 0
        self._unread: Float32s = np.empty((0, len(machine.channels)), np.float32)

    @property
    def seconds(self) -> float:
        """The time of the next sample."""
        return (self._made - len(self._unread)) / self.rate

    def blocks(self, seconds: float = math.inf) -> Iterator[Float32s]:
        """The next `seconds` of signal, in blocks of at most 65,536 samples."""
        left = seconds * self.rate
        while left >= 0.5:
            if not len(self._unread):
                self._unread = self._make_block()
            count = round(min(left + 1e-6, len(self._unread)))
            block, self._unread = self._unread[:count], self._unread[count:]
            left -= count
            yield block

    def read(self, seconds: float) -> Float32s:
        return np.concatenate([self._unread[:0], *self.blocks(seconds)])

    def skip(self, seconds: float) -> None:
        """Let time pass, at a cost that does not depend on how much."""
        count = round(seconds * self.rate)
        beyond = count - len(self._unread)
        self._unread = self._unread[count:]
        if beyond > 0:
            interval = beyond / self.rate / KNOTS_PER_BLOCK
            self._motion.advance(self._made / self.rate, interval, KNOTS_PER_BLOCK)
            self._made += beyond

    def _refuse_invisible_faults(self, rpm: float) -> None:
        overheats = any(fault.kind == "overheating" for fault in self.schedule.faults)
        if overheats and not any(meter.is_thermometer for meter in self._meters.values()):
            raise InputError("the fault overheating needs a slow channel in °C, °F or K")
        for source in self._sources:
            order = source.impacts.order if isinstance(source.impacts, Impacts) else 0
            if source.fault and order * rpm / 60 > self.rate / 2:
                raise InputError(
                    f"the fault {source.fault.kind} strikes too often to show at {self.rate:g} Hz"
                )

    def _reach(self, source: Source, index: int) -> float:
        if source.bearing is None:
            return source.axial if self.machine.channels[index].direction == "axial" else 1.0
        if self._housings[index].torque:
            return BEARING_IN_TORQUE
        near = source.bearing.channels
        return 1.0 if not near or self.machine.channels[index].name in near else FAR_BEARING

    def _make_block(self) -> Float32s:
        step = 1 if self._telemetry else STEP
        course = self._motion.advance(self._made / self.rate, step / self.rate, KNOTS_PER_BLOCK)
        block = np.empty((KNOTS_PER_BLOCK * step, len(self.machine.channels)), np.float32)
        if self._housings:
            self._vibrate(course, block)
        if self._currents:
            for phase, index in enumerate(self._phases):
                block[:, index] = self._currents.measure(phase, course, self._noise, self._floor)
        for index, meter in self._meters.items():
            block[:, index] = self._read_meter(meter, self.machine.channels[index], course)
        self._made += len(block)
        return block

    def _read_meter(self, meter: Meter, channel: Channel, course: Course) -> Float64s:
        if channel.role == "tacho" and not self._telemetry:
            return _pulses(course.turns * channel.pulses_per_rev)
        values = meter.read(course, self.schedule.faults, self._floor)
        if self._telemetry:
            return values[:-1]
        if channel.role == "rms":
            mains = np.sin(math.tau * MAINS_HZ * _each_sample(course.times))
            return np.asarray(math.sqrt(2) * mains * _each_sample(values))
        return _each_sample(values)

    def _vibrate(self, course: Course, block: Float32s) -> None:
        forces = np.zeros(block.T.shape, np.float32)
        strikes = np.zeros((len(forces), len(block) + STRIKE_TAPS), np.float32)
        strikes[:, :STRIKE_TAPS] = self._late_strikes
        contact = course.speed * (0.4 + 0.6 * course.load) * course.roughness
        laws = {
            "mass": course.speed**2,
            "contact": contact,
            "flux": np.minimum(10 * course.speed, 1),
        }
        friction = np.tile(contact, (len(forces), 1))
        knots = np.arange(KNOTS_PER_BLOCK + 1.0)

        for source, paths in zip(self._sources, self._paths, strict=True):
            severity = source.fault.severity_at(course.times) if source.fault else np.ones(1)
            if not severity.any():
                continue
            own_level = source.level(course) if source.level else None
            turns = source.clock(course) if source.clock else course.shaft_turns[source.shaft]
            if tones := source.tones:
                levels = laws[tones.law] * severity if own_level is None else own_level
                for i, gain in paths.items():
                    sizes, phases = gain * tones.amplitudes, tones.phases + self._lags[i]
                    add_tones(forces[i], turns, levels, tones.orders, sizes, phases)
            if source.impacts:
                angles, sizes = source.impacts.between(turns[0], turns[-1], self._chance)
                sizes *= np.interp(angles, turns, contact * severity)
                positions = STEP * np.interp(angles, turns, knots)
                for i, gain in paths.items():
                    add_strikes(strikes[i], positions, gain * sizes)
            if source.friction:
                rubbing = severity * contact if own_level is None else own_level
                for i, gain in paths.items():
                    friction[i] += gain * source.friction * rubbing

        first, last = np.searchsorted(self._knocks[0], course.times[[0, -1]])
        knock_times, strengths = self._knocks[:, first:last]
        for i, housing in self._housings.items():
            if strengths.size:
                positions = (knock_times - course.times[0]) * self.rate
                add_strikes(strikes[i], positions, KNOCK_IMPACT * strengths)
            signal = housing.measure(forces[i], strikes[i], friction[i], self._noise, self._floor)
            if housing.torque:
                signal += _each_sample(self._rated_torque * course.load)
            block[:, i] = signal
        self._late_strikes = strikes[:, -STRIKE_TAPS:].copy()


def _each_sample(at_knots: Float64s) -> Float64s:
    values = np.multiply.outer(np.diff(at_knots), WITHIN_STEP)
    values += at_knots[:-1, None]
    return values.ravel()


def _pulses(count: Float64s) -> Float64s:
    """A square wave that rises at each whole count. Its edges take two samples, as in an ADC."""
    phase = _each_sample(count + 0.25)
    phase -= np.floor(phase)
    triangle = 0.25 - np.abs(phase - 0.5)
    per_sample = np.repeat(np.maximum(np.diff(count), 1e-9) / STEP, STEP)
    return np.asarray(TACHO_VOLTS * np.clip(0.5 + triangle / (2 * per_sample), 0, 1))
