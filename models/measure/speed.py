"""The input shaft's speed, read from the lines in a vibration spectrum.

Each speed that puts the machine's lines on peaks is a comb. A machine shows several: its true
speed, multiples of that, a damaged bearing's rate, the supply. The shaft drives all the others, so
it is the slowest comb that is well attested, unless the stated speed has a comb of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from gearwarden.kernels.combs import find_peaks, match_combs
from gearwarden.kernels.envelope import fast_length_within
from gearwarden.kernels.spectrum import welch
from gearwarden.kernels.tones import prominence
from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.machine.elements.motor import MAX_SLIP
from gearwarden.models.machine.lines import Line
from gearwarden.models.machine.machine import Machine

# A nameplate may be 3% off, and load moves an induction motor by another 1.5%.
NOMINAL_TOLERANCE = 0.045
SHAFT_HARMONICS = 10
MESH_HARMONICS = 3
BELT_HARMONICS = 5
# Amplitudes over the floor. In one unaveraged spectrum, noise passes the first in one bin of
# a thousand, and the second practically never.
VISIBLE = 3.0
TALL = 6.0
MAINS_HZ = (50.0, 60.0)
MAINS_DRIFT = 0.002
FLOOR_BINS = 48
HANN_LOBE_BINS = 4
SEARCH_TURNS = 48  # in each spectrum from which a steady speed is read

# Scores are sums of weighted worths. A shaft line alone, 15 times its floor, scores 3.
_ATTESTED = 3.0
_SUSPECTED = 1.2  # enough to cast doubt on a faster comb
_FAINT_SHAFT, _PLAIN_LINE = 0.6, 1.6  # a shaft line 3 and 6 times its floor
_UNEXPECTED = 0.7  # what a speed that nobody stated needs more, and from a second line
_STATED_LEAD = 3.0  # with which the stated speed starts against its rivals
_CLEAR_LEAD = 1.2
_NEAR = 0.1  # so far from the stated speed is still what was meant
_SLOWEST, _FASTEST = 0.2, 3.0  # times a nominal speed
_HIGHEST_CONSEQUENCE = 12.5  # times the shaft's speed
_COMPARABLE = 0.7  # of two lines' velocities
_CAGE = 0.35, 0.45  # turns of any bearing's cage for one of its shaft
_TO_VELOCITY: dict[str | None, int] = {"velocity": 0, "length": 1}  # powers of the frequency
_MOST_COMBS = 48
_MOST_MESHES = 4


class Speed(NamedTuple):
    rpm: float
    confidence: float  # from 0.5, barely confirmed, to 1


class _Comb(NamedTuple):
    hz: float
    score: float
    stated: float  # 1 within the tolerance of the stated speed, down to 0 where it is not near
    margin: float  # by which it is attested; under zero it can only cast doubt on faster combs
    exact: bool  # it stands on a line that no belt's slip can move
    parts: float  # the worth of its mesh and blade lines, and those of other shafts
    motion: Float64s | None  # the log of each channel's velocity at the shaft's line, if any


def search_span(machine: Machine, stated: float | None) -> tuple[float, float] | None:
    """The lowest and highest rpm worth trying."""
    if machine.rpm_range:
        low, high = machine.rpm_range
        return min(low, stated or low) * (1 - _NEAR), max(high, stated or high) * (1 + _NEAR)
    stated = stated or machine.rpm
    return (_SLOWEST * stated, _FASTEST * stated) if stated else None


def working_rpm(machine: Machine, stated: float | None = None) -> float | None:
    """The speed by which to size things before the true one is known."""
    span = machine.speed_span()
    return stated or (span and math.sqrt(span[0] * span[1]))


def mains_frequencies(machine: Machine) -> tuple[float, ...]:
    supply = machine.motor and machine.motor.supply_hz
    return (supply,) if supply in MAINS_HZ else MAINS_HZ


def measure_speed(
    machine: Machine, samples: Float32s, rate: float, stated: float | None = None
) -> Speed | None:
    """`SpeedSearch.find` on a second or more of steady signal (waveform channels, samples)."""
    if not (rpm := working_rpm(machine, stated)) or samples.shape[1] < 2 * FLOOR_BINS:
        return None
    wanted = max(SEARCH_TURNS * 60 * rate / rpm, 2 * FLOOR_BINS)
    segment = fast_length_within(min(samples.shape[1], wanted))
    psd = welch(samples, rate, segment)
    return SpeedSearch(machine, rate / segment, psd.shape[1]).find(psd, stated)


class SpeedSearch:
    """Reads Hann-window spectra (waveform channels, bins). None means "not confirmed".

    A shaft's own harmonics count only if they lie 3.5 bins apart or more.
    """

    def __init__(self, machine: Machine, bin_hz: float, bins: int) -> None:
        self._machine, self._bin_hz, self._bins = machine, bin_hz, bins
        forcing = machine.lines()
        self._named_orders = [
            (0.99 * line.span_hz(60, k)[0], 1.01 * line.span_hz(60, k)[1])
            for line in forcing
            if line.order and line.order != 1 and line.kind != "mesh"
            for k in range(1, BELT_HARMONICS + 1 if line.kind == "belt" else 2)
        ]
        channels = [machine.channels[i] for i in machine.indices("waveform")]
        # A motor's current follows its supply, not its shaft.
        self._rows = np.flatnonzero([one.quantity != "current" for one in channels])
        # Any other quantity, such as a microphone's, is taken to follow acceleration.
        self._to_velocity = np.array([_TO_VELOCITY.get(c.quantity, -1) for c in channels])[
            self._rows
        ]
        table = sorted(_witnesses(machine, forcing))
        self._shaft_line = [row.order for row in table].index(1)
        self._lines = np.array([row[:4] for row in table]).T.copy()
        self._firm = np.array([row.firm for row in table], np.float64)
        self._exact = self._firm * (self._lines[3] == 0)
        self._own = np.array([row.own for row in table])
        self._hum_orders = _hum_orders(machine)
        self._many_shafts = bool(machine.gear_pairs or machine.belts)
        self._mains = mains_frequencies(machine)

    def follow(
        self, psd: Floats, last_rpm: float, tolerance: float = NOMINAL_TOLERANCE
    ) -> float | None:
        """The speed, if it is still within `tolerance` of the last one. Cheap."""
        low, high = last_rpm * (1 - tolerance), last_rpm * (1 + tolerance)
        speeds, scores, worths = self._match(psd, low, high, 2)
        for k, score in enumerate(scores.tolist()):
            hz = self._bin_hz * float(speeds[k])
            if score >= _ATTESTED and worths[k] @ self._exact and not self._hums(hz, worths[k]):
                return 60 * hz
        return None

    def find(self, psd: Floats, stated: float | None = None) -> Speed | None:
        """The speed anywhere in the machine's range, or far around its nominal speed.

        `stated` is the speed expected, if that is not the nominal one.
        """
        if not (span := search_span(self._machine, stated)):
            return None
        combs = self._combs(psd, span, stated or self._machine.rpm)
        attested = [comb for comb in combs if comb.margin >= 0]
        if own := self._as_stated(attested):
            return Speed(60 * own.hz, 1 / (1 + math.exp(-own.margin)))
        # A comb that stands only on loose lines is a ghost of any exact one that holds them too.
        held = max((comb.parts for comb in attested if comb.exact), default=0.0)
        attested = [comb for comb in attested if comb.exact or comb.parts > held + _CLEAR_LEAD]
        shafts = [comb for comb in attested if not any(self._outranks(by, comb) for by in combs)]
        if not shafts:
            return None
        best = max(shafts, key=lambda comb: min(_lead(comb, other) for other in shafts))
        rivals = [comb for comb in attested if comb is not best and not self._drives(best, comb)]
        margin = min([best.margin, *(_lead(best, rival) - _CLEAR_LEAD for rival in rivals)])
        if margin < 0 or not best.exact:
            return None
        return Speed(60 * best.hz, 1 / (1 + math.exp(-margin)))

    def _match(
        self, psd: Floats, low_rpm: float, high_rpm: float, most: int
    ) -> tuple[Float64s, Float64s, Float64s]:
        low, high = low_rpm / 60 / self._bin_hz, high_rpm / 60 / self._bin_hz
        top = int(min(high * self._lines.item(0, -1), self._bins)) + FLOOR_BINS
        peaks = find_peaks(prominence(np.sqrt(psd[self._rows, :top], dtype=np.float32), FLOOR_BINS))
        return match_combs(peaks, self._lines, low, high, most)

    def _combs(self, psd: Floats, span: tuple[float, float], stated: float | None) -> list[_Comb]:
        # A shaft that is slower than the span must be seen too, lest its harmonic pass for it.
        speeds, scores, worths = self._match(psd, span[0] / 2, span[1], _MOST_COMBS)
        combs = []
        # With no shaft line, a comb far behind the best can neither win nor explain another.
        outrun = scores < scores.max(initial=0) - _STATED_LEAD - _CLEAR_LEAD
        outrun &= worths[:, self._shaft_line] < _FAINT_SHAFT
        for k in np.flatnonzero((scores >= _SUSPECTED) & (worths @ self._firm > 0) & ~outrun):
            hz, score, row = self._bin_hz * float(speeds[k]), float(scores[k]), worths[k]
            off = abs(60 * hz / stated - 1) if stated else math.inf
            margin = score - _ATTESTED
            if off > NOMINAL_TOLERANCE:
                margin -= 0 if self._machine.rpm_range else _UNEXPECTED
                margin = min(margin, float(row.sum() - row.max()) - _UNEXPECTED)
            times = 60 * hz / stated if stated else 0.0
            if times > 1.5 and abs(times / round(times) - 1) <= NOMINAL_TOLERANCE:
                margin -= _CLEAR_LEAD  # it may be a harmonic of a shaft too quiet to show
            parts = float(row @ ~self._own)
            # Where several shafts turn, a comb of harmonics alone could be any one's.
            adrift = self._many_shafts and off > NOMINAL_TOLERANCE and parts < _SUSPECTED
            if 60 * hz < span[0] or adrift or self._hums(hz, row):
                margin = -1.0
            motion = None
            if row[self._shaft_line] >= _FAINT_SHAFT:
                powers = psd[self._rows, round(speeds[k])].astype(np.float64) + 1e-300
                motion = np.log(powers) / 2 + self._to_velocity * math.log(hz)
            exact = bool(row @ self._exact)
            stated_share = min(max((_NEAR - off) / (_NEAR - NOMINAL_TOLERANCE), 0.0), 1.0)
            combs.append(_Comb(hz, score, stated_share, margin, exact, parts, motion))
        return combs

    def _hums(self, hz: float, worths: Float64s) -> bool:
        """An induction motor slips, so a comb that keeps step with the mains is the mains."""
        in_step = any(
            abs(hz - mains * round(hz / mains)) < MAINS_DRIFT * hz for mains in self._mains
        )
        return in_step and worths @ (self._exact * ~self._own) < _ATTESTED

    def _as_stated(self, attested: list[_Comb]) -> _Comb | None:
        """A planetary stage makes many combs, so there one at the stated speed is enough."""
        near = [comb for comb in attested if comb.stated == 1 and comb.exact]
        return near[0] if self._machine.planetaries and len(near) == 1 else None

    def _outranks(self, shaft: _Comb, other: _Comb) -> bool:
        """Two combs may each explain the other, as a slow output shaft's and the motor's do."""
        if not (shaft.exact and self._drives(shaft, other)):
            return False
        lead = shaft.score - other.score + _STATED_LEAD * (shaft.stated - other.stated)
        return lead > 0 or not self._drives(other, shaft)

    def _drives(self, shaft: _Comb, other: _Comb) -> bool:
        """Whether the other comb is only a consequence of a shaft at this one's speed."""
        if shaft is other or 2 * shaft.parts < other.parts:
            return False
        ratio = other.hz / shaft.hz
        named = any(low <= ratio <= high for low, high in self._named_orders)
        if ratio < 1.9:
            blurred = shaft.exact and not other.exact and abs(ratio - 1) <= _NEAR
            lesser = blurred or _is_half_harmonic(other, shaft)
            slower_part = named and not other.stated and 3 * shaft.score >= 2 * other.score
            return shaft.margin >= 0 and (lesser or slower_part)
        if shaft.motion is None or ratio > _HIGHEST_CONSEQUENCE or _is_half_harmonic(shaft, other):
            return False
        if shaft.margin >= 0 and any(low <= ratio <= high for low, high in self._hum_orders):
            return _moves_more(shaft, other) >= 0.03  # a motor's hum can dwarf its shaft's line
        if named or _is_whole(ratio):
            return _moves_more(shaft, other) >= (_COMPARABLE if other.stated else 0.1)
        # It may be a bearing's rate that the machine file lacks, or else the machine next door.
        unlisted = not other.stated and not _CAGE[0] <= 1 / ratio <= _CAGE[1]
        return (
            unlisted
            and shaft.score - shaft.parts >= _PLAIN_LINE
            and _moves_more(shaft, other) >= 0.5
        )


def _hum_orders(machine: Machine) -> list[tuple[float, float]]:
    """Where an inverter-fed motor hums: at its poles' rate, and a little over for its slip."""
    if not (machine.motor and machine.on_inverter()):
        return []
    counts = [machine.motor.poles] if machine.motor.poles else [2, 4, 6]
    return [(1.005 * poles, (1 + MAX_SLIP) * poles) for poles in counts]


def _lead(comb: _Comb, rival: _Comb) -> float:
    """The machine next door shakes this machine's sensors less than its own shaft does."""
    motion = min(max(3 * math.log(_moves_more(comb, rival)), -_STATED_LEAD), _STATED_LEAD)
    return comb.score - rival.score + _STATED_LEAD * (comb.stated - rival.stated) + motion


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) <= 0.004 * number


def _is_half_harmonic(comb: _Comb, shaft: _Comb) -> bool:
    """A rub or a loose part makes lines between the harmonics, but lesser ones than the shaft's."""
    halves = _is_whole(2 * comb.hz / shaft.hz) and not _is_whole(comb.hz / shaft.hz)
    lesser = comb.score <= shaft.score and _moves_more(comb, shaft) < 0.5
    return halves and lesser and not comb.stated


def _moves_more(comb: _Comb, other: _Comb) -> float:
    """The velocity at one comb's shaft line over that at the other's."""
    if comb.motion is None or other.motion is None:
        return 1.0
    return float(np.exp((comb.motion - other.motion).mean()))


class _Witness(NamedTuple):
    """A line that tells the speed."""

    order: float
    weight: float
    number: int  # which harmonic it is
    loose: float  # the share by which it may be off
    firm: bool  # a comb must stand on one such line
    own: bool  # a harmonic of the input shaft


def _witnesses(machine: Machine, forcing: list[Line]) -> list[_Witness]:
    meshes = [line for line in forcing if line.kind == "mesh"][:_MOST_MESHES]
    # A planetary stage's tallest line lies up to two turns of its carrier beside the mesh.
    beside = {stage.name: 2.2 / stage.ring for stage in machine.planetaries}
    for k, line in enumerate(meshes):
        share = beside.get(line.part, 0.0)
        meshes[k] = line._replace(below=line.below + share, above=line.above + share)
    series = [(line, [1.0] if line.part in beside else [2.5, 1.5, 1.0]) for line in meshes]
    series += [(line, [1.5, 0.7]) for line in forcing if line.kind == "blade"]
    series += [(line, [1.5, 1.0, 0.7]) for line in forcing if line.kind == "shaft" and line.below]
    # Behind a stage that is driven at its carrier turns the fastest and plainest shaft.
    faster = [line for line in forcing if line.kind == "shaft" and (line.order or 0) > 1]
    series += [(line, [1.5, 1.0]) for line in faster if line.part in beside and not line.below]
    found = {
        float(k): _Witness(k, 1 / math.sqrt(k - 1) if k > 1 else 1.5, k, 0.0, k == 1, True)
        for k in range(1, SHAFT_HARMONICS + 1)
    }
    for line, weights in series:
        low, high = line.span_hz(60)
        for k, weight in enumerate(weights, 1):
            order, firm = (
                round(k * (low + high) / 2, 9),
                line.kind == "mesh" or (line.kind, k) == ("shaft", 1),
            )
            if order not in found or found[order].weight < weight:
                found[order] = _Witness(order, weight, k, (high - low) / (high + low), firm, False)
    return list(found.values())
