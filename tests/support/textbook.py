"""A second synthesiser, from the formulas of the textbooks. It shares no code with the simulator.

It has other habits on purpose: random sizes, no housing, Gaussian cavitation, and planetary faults
that ring, or jolt the mesh, or only make it swing.
"""

import numpy as np
from scipy import signal

G = 9.80665


class Textbook:
    """One machine. `build` draws its sizes, and each record draws its own noise and phases."""

    def __init__(self, machine, rpm, belt_slip, build):
        self.machine, self.rpm, self.belt_slip, self.build = machine, rpm, belt_slip, build

    def record(self, seconds, kind=None, wheel=None, shaft="input", size=1.0, seed=0):
        """(channels, samples) in g. `size` is about 1 for a plain fault."""
        self.run = np.random.default_rng([self.build, seed])
        self.rate = self.machine.sample_rate
        self.t = np.arange(int(seconds * self.rate)) / self.rate
        sway = 0.0007 * np.sin(self.run.uniform(0.5, 2) * self.t + self.run.uniform(0, 7))
        self.turns = {"input": np.cumsum(1 + sway) * self.rpm / 60 / self.rate}
        self.sizes = np.random.default_rng(self.build)
        self.fault = np.random.default_rng([self.build, 1])
        x = self._drive_train(kind, wheel, size)
        for name, turns in self.turns.items():
            x += self._series(turns, self.sizes.uniform([0.4, 0.08, 0.02], [1.3, 0.4, 0.15]))
            if name == shaft and kind == "unbalance":
                x += self._series(turns, [8 * size])
            if name == shaft and kind == "misalignment":
                x += self._series(turns, size * np.array([3, 6, 1.5]))
            if name == shaft and kind == "looseness":
                x += self._series(turns, size * 4 / np.sqrt(np.arange(1, 11)))
        if self.machine.reciprocating:
            x += self._series(turns, self.sizes.uniform(2, 6, 6) / [1, 1, 2, 3, 4, 5])
        x += self._motor(kind, size)
        floor = self.sizes.uniform(0.1, 0.6)
        for rotor in self.machine.rotors:
            x += self._rotor(rotor, kind, size, floor)
        gains = self.sizes.uniform(0.6, 1.2, (len(self.machine.indices("waveform")), 1))
        gains[0] = 1
        noise = floor * self.run.standard_normal((len(gains), x.size))
        tachos = [np.sin(2 * np.pi * self.turns["input"]) for _ in self.machine.indices("tacho")]
        return np.array([*(gains * x + noise) / G, *tachos], np.float32)

    def _series(self, cycles, velocities):
        """Harmonics of these mm/s RMS, as acceleration."""
        hz = (cycles[-1] - cycles[0]) / self.t[-1]
        x = np.zeros(self.t.size)
        for k, mm_s in enumerate(velocities, 1):
            if k * hz < 0.45 * self.rate:
                peak = mm_s * 1e-3 * np.sqrt(2) * 2 * np.pi * k * hz
                x += peak * np.cos(2 * np.pi * (k * cycles + self.run.random()))
        return x

    def _drive_train(self, kind, wheel, size):
        x, turns = np.zeros(self.t.size), self.turns["input"]
        for belt in self.machine.belts:
            driving, driven = belt.pulleys
            self.turns[belt.name] = turns * driving / driven * (1 - self.belt_slip)
            laps = turns * np.pi * driving / belt.length
            x += self._series(laps, self.sizes.uniform(0, 0.2, 2))
            if kind == "belt":
                x += self._series(laps, size * self.fault.uniform([1, 2, 0.5, 0.3], [4, 5, 2, 2]))
        for stage in self.machine.planetaries:
            sun, ring, planets = stage.sun, stage.ring, stage.planets
            carrier = turns * sun / (sun + ring) if stage.input == "sun" else turns
            self.turns[stage.name] = carrier if stage.input == "sun" else turns * (sun + ring) / sun
            mesh = carrier * ring
            meetings = {"sun": planets * mesh / sun, "planet": mesh / stage.planet}
            meetings["ring"] = planets * mesh / ring
            swing = np.exp(self.sizes.uniform(0.2, 2) * np.cos(2 * np.pi * planets * carrier))
            swing /= swing.mean()
            x += self.sizes.uniform(0, 0.2) * swing * self.run.standard_normal(x.size)
            swing *= 1 + self.sizes.uniform(0, 0.05) * np.cos(2 * np.pi * meetings["planet"])
            habit = self.fault.integers(2 if wheel == "ring" else 3)
            if wheel and habit == 0:
                path = 1 if wheel == "ring" else 1 - 0.5 * np.cos(2 * np.pi * carrier)
                x += 12 * size * path * self._ringing(meetings[wheel])
            elif wheel and habit == 1:
                teeth = (meetings[wheel] + self.fault.random()) % 1 - 0.5
                teeth *= mesh[-1] / meetings[wheel][-1]
                swing += 2.5 * size * np.exp(-0.5 * (teeth / 0.6) ** 2)
            elif wheel:
                swing *= 1 + 0.45 * size * np.cos(2 * np.pi * meetings[wheel])
            for k, peak in enumerate(self.sizes.uniform([0.8, 0.2], [2, 0.8]), 1):
                if k * (mesh[-1] / self.t[-1]) < 0.4 * self.rate:
                    x += peak * swing * np.cos(2 * np.pi * k * mesh)
        return x

    def _ringing(self, count):
        blows = np.diff(np.floor(count), prepend=np.floor(count[0]))
        t = self.t[: int(0.01 * self.rate)]
        hz = self.fault.uniform(0.12, 0.35) * self.rate
        return signal.oaconvolve(blows, np.exp(-700 * t) * np.sin(2 * np.pi * hz * t))[: blows.size]

    def _motor(self, kind, size):
        motor = self.machine.motor
        if not motor:
            return 0
        rotor = self.turns["input"] * motor.poles / 2
        if self.machine.rpm_range:
            supply = rotor + self.sizes.uniform(0.5, 1.5) * self.t
        else:
            supply = (motor.supply_hz + self.run.uniform(-0.05, 0.05)) * self.t
        hum = self._series(2 * supply, [self.sizes.uniform(0.05, 0.5)])
        if kind == "electrical":
            pole_pass = 1 + 0.2 * np.cos(4 * np.pi * (supply - rotor))
            hum += pole_pass * self._series(2 * supply, [4 * size, 0.3 * size])
        return hum

    def _rotor(self, rotor, kind, size, floor):
        passes = rotor.blades * self.turns[rotor.shaft]
        x = self._series(passes, self.sizes.uniform([0.15, 0.02], [0.9, 0.2]))
        if kind == "vane_pass":
            wobble = 1 + 0.3 * np.cos(2 * np.pi * self.turns[rotor.shaft])
            x += wobble * self._series(passes, size * np.array([4.5, self.fault.uniform(0, 2)]))
        if kind == "cavitation":
            band = self.fault.uniform([0.08, 0.3], [0.2, 0.45]) * self.rate
            sections = signal.butter(4, band, "band", fs=self.rate, output="sos")
            hiss = signal.sosfilt(sections, self.run.standard_normal(self.t.size))
            knots = np.arange(0, self.t[-1] + 1, 0.1)
            surges = np.interp(self.t, knots, self.run.uniform(0.4, 1.6, knots.size))
            x += 7 * size * floor * surges * hiss / hiss.std()
        return x
