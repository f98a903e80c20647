"""Induction motors from their equivalent circuit. Nothing here is shared with the simulator."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.io import wavfile

from gearwarden.models.machine.description import parse_machine

THIRD = np.exp(2j * np.pi / 3)
PHASES = ("u", "v", "w")


@dataclass(frozen=True)
class Motor:
    """Impedances are per unit, at the rated frequency."""

    rate: int = 4000
    rated_hz: float = 50.0
    pairs: int = 2
    amperes: float = 20.0
    rated_slip: float = 0.025
    magnetising: float = 2.6
    leakage: float = 0.16
    speed: float = 1.0  # the supply's frequency over the rated one
    load: float = 0.8
    supply_unbalance: complex = 0.003
    gains: tuple = (1.0, 1.0, 1.0)
    reverse: bool = False
    short: float = 0.0  # negative sequence, as a share of the rated current
    shorted: int = 0
    short_lag: float = 0.15
    bars_db: float = -62.0
    eccentricity_db: float = -55.0
    swing: tuple = (0.0, 0.0)  # of the load: hertz and depth
    noise: float = 0.002
    voltages: bool = False
    open_phase: int | None = None

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def slip(self):
        return self.rated_slip * self.load / self.speed

    @property
    def rpm(self):
        return 60 * self.rated_hz * self.speed * (1 - self.slip) / self.pairs

    def admittance(self, slip):
        rotor = self.rated_slip / slip + 0.5j * self.leakage * self.speed
        gap = 1 / (1 / rotor + 1 / (1j * self.magnetising * self.speed))
        return 1 / (0.025 + 0.5j * self.leakage * self.speed + gap)

    def record(self, seconds, seed=0):
        random = np.random.default_rng(seed)
        t = np.arange(round(seconds * self.rate)) / self.rate
        hz = self.rated_hz * self.speed
        drift = 0.02 * 40 * np.sin(t / 40 + random.uniform(0, 6))  # 0.02 Hz either way
        angle = 2 * np.pi * (hz * t + drift)
        order = THIRD ** (np.arange(3) * (1 if self.reverse else -1))
        positive = self.speed * self.admittance(self.slip)
        negative = self.speed * self.supply_unbalance * self.admittance(2 - self.slip)
        lines = positive * order + negative / order
        fault = self.short * np.exp(-1j * self.short_lag) * order[self.shorted]
        lines += fault * (3 * (np.arange(3) == self.shorted) - 1)
        if self.open_phase is not None:
            lines = 1.7 * positive * np.roll([0, 1, -1], self.open_phase)
        sides = np.ones(len(t), complex)
        for cycles, db in (
            (-2 * self.slip, self.bars_db),
            (2 * self.slip, self.bars_db - random.uniform(0, 10)),
            ((1 - self.slip) / self.pairs, self.eccentricity_db),
            (-(1 - self.slip) / self.pairs, self.eccentricity_db),
        ):
            sides += 10 ** (db / 20) * np.exp(1j * (cycles * angle + random.uniform(0, 7)))
        sides += self.swing[1] * np.cos(2 * np.pi * self.swing[0] * t)
        turning = np.exp(1j * angle)
        currents = np.outer(turning * sides, lines).real
        currents += 0.02 * np.outer(turning**5, order**5 * (lines != 0)).real
        currents = currents * self.gains + self.noise * random.standard_normal(currents.shape)
        columns = [2**0.5 * self.amperes * currents]
        if self.voltages:
            volts = np.outer(turning, order + self.supply_unbalance / order).real
            columns.append(325 * (self.speed * volts + 0.001 * random.standard_normal(volts.shape)))
        return np.hstack(columns).astype(np.float32)

    def machine_text(self, head="", clamps=3):
        names = [(name, "A") for name in PHASES[:clamps]]
        names += [(f"volts {name}", "V") for name in PHASES if self.voltages]
        channels = "".join(f'[[channel]]\nname = "{n}"\nunit = "{unit}"\n' for n, unit in names)
        return f'name = "motor"\nsample_rate = {self.rate}\n{head}\n{channels}'

    def machine(self, head="", clamps=3):
        return parse_machine(self.machine_text(head, clamps), "motor")

    def save(self, path, samples):
        wavfile.write(path, self.rate, np.ascontiguousarray(samples))
        return path


def random_motor(random):
    return Motor(
        rate=int(random.choice([1000, 2500, 5000, 10240])),
        rated_hz=float(random.choice([50, 60])),
        pairs=int(random.integers(1, 5)),
        amperes=float(10 ** random.uniform(0, 2.5)),
        rated_slip=random.uniform(0.008, 0.05),
        magnetising=random.uniform(1.5, 3.8),
        leakage=random.uniform(0.12, 0.22),
        load=random.uniform(0.3, 1.0),
        supply_unbalance=random.uniform(0, 0.012) * np.exp(2j * np.pi * random.random()),
        gains=tuple(random.uniform(0.94, 1.06, 3) * random.choice([1, 1, 1, -1], 3)),
        reverse=bool(random.integers(2)),
        short_lag=random.uniform(0, 0.4),
        bars_db=random.uniform(-70, -52),
        eccentricity_db=float(random.choice([-200, -60, -45])),
        noise=10 ** random.uniform(-3.3, -2),
    )
