"""Shorted turns, from the negative-sequence current that the healthy motor did not draw.

Shorted turns draw a current nearly in phase with their own voltage. It adds as much negative
sequence as positive, and no zero sequence, since it returns through the other two phases. Seen
from the positive sequence, it lies ahead by the motor's power-factor angle: a few degrees at full
load and about 90 when idling. Each further phase adds a third of a turn.
"""

import cmath
import math
from collections.abc import Sequence
from statistics import mode

import numpy as np
from msgspec import Struct

from gearwarden.kernels.current import Complexes
from gearwarden.models.current.baseline import Balance, CurrentBaseline, Point

# Shares of the current. The mains' unbalance wanders by half a percent, and a motor's currents by
# six to ten times as much.
SHORT_SHARE = 0.05
SHORT_SHARE_WITH_VOLTAGES = 0.03
SHORT_SHARE_UNTRAINED = 0.10  # what a supply with an acceptable unbalance of 1% can cause
_CLAMP_SHARE = 0.03  # a tenth of one clamp's gain
_CLAMP_RATIO = 0.6  # of the zero sequence's change to the negative's: 1 for a clamp, 0 for a short
_FIRST_PHASE = math.radians(50)  # midway between full load and idling
_PHASE_SPREAD = math.radians(57)  # nearer the border between two phases, neither is named
# The current's unbalance over the voltage's is the locked-rotor current over the present one,
# and lags by the locked rotor's angle. Voltages between lines show 30 degrees more.
_MOST_SUPPLY_GAIN = 20.0
_SUPPLY_ANGLE, _SUPPLY_SPREAD = math.radians(-50), math.radians(40)
_LAGS = np.radians(np.arange(20.0, 90.0, 4.0))  # that the healthy motor may have had
_FROM_SUPPLY = np.linspace(0, 1, 5)[:, None]
_LOAD_DOUBT = 0.15  # of the change that another load is reckoned to make
_NEAR = 0.1  # in the logarithms of current and frequency


class Unbalance(Struct, frozen=True):
    share: float  # of the current: negative sequence that nothing harmless explains
    limit: float
    angle: float = 0.0
    phase: int | None = None  # the current that the angle points to
    clamp: int | None = None  # the one that has changed, if the currents no longer add up
    from_supply: float = 0.0  # the share that the voltages explain


def compare(point: Point, baseline: CurrentBaseline | None) -> Unbalance:
    """Against the healthy points nearest in duty; the one that explains most decides."""
    assert point.balance
    known = [one for one in baseline.points if one.balance] if baseline else []
    if not known:
        return _untrained(point.balance)
    apart = [_distance(point, one) for one in known]
    near = min(apart) + _NEAR
    # An unbalanced supply drives the same amperes at any load, so a light load magnifies it.
    scale = min(1.0, point.amperes / max(one.amperes for one in known))
    found = []
    for one, far in zip(known, apart, strict=True):
        if far <= near:
            found.append(_against(point, one, scale))  # also if two clamps' leads were exchanged
            if one.balance and one.balance.reversed != point.balance.reversed:
                found.append(_against_reversed(point, one, scale))
    return min(found, key=lambda one: (one.clamp is not None, one.share / one.limit))


def usual_short(seen: Sequence[tuple[Unbalance, Point]]) -> tuple[Unbalance, Point]:
    """The median in size, of those that point to the commonest phase."""
    phase = mode(unbalance.phase for unbalance, _ in seen)
    alike = sorted((pair for pair in seen if pair[0].phase == phase), key=lambda p: p[0].share)
    return alike[len(alike) // 2]


def _distance(point: Point, other: Point) -> float:
    assert point.balance and other.balance
    duty = abs(math.log(point.amperes / other.amperes)) + abs(math.log(point.hz / other.hz))
    return duty + 10 * (point.balance.reversed != other.balance.reversed)


def _untrained(balance: Balance) -> Unbalance:
    """Unequal clamps show as much zero sequence as negative, so that much is not the motor's."""
    negative, from_supply = complex(*balance.negative), 0j
    if balance.voltage_negative:
        from_supply = _supply_part(negative, complex(*balance.voltage_negative), balance.lag)
    rest = negative - from_supply
    share = max(0.0, abs(rest) - math.hypot(*balance.zero))
    angle = cmath.phase(rest)
    phase = _phase(angle, balance)
    return Unbalance(share, SHORT_SHARE_UNTRAINED, angle, phase, None, abs(from_supply))


def _against(point: Point, healthy: Point, scale: float) -> Unbalance:
    now, then = point.balance, healthy.balance
    assert now and then
    negative, usual = complex(*now.negative), complex(*then.negative)
    volts, usual_volts = now.voltage_negative, then.voltage_negative
    limit = SHORT_SHARE_WITH_VOLTAGES if volts and usual_volts else SHORT_SHARE
    change, zero_change = negative - usual, complex(*now.zero) - complex(*then.zero)
    if (clamp := _changed_clamp(change, zero_change, now)) is not None:
        return Unbalance(0.0, limit, clamp=clamp)
    if abs(change) * scale < limit / 2:
        return Unbalance(abs(change) * scale, limit)
    expected = _expected(usual, complex(*then.zero), healthy.amperes / point.amperes)
    doubts = _LOAD_DOUBT * np.abs(expected - usual)
    best = int(np.argmin(np.abs(negative - expected) - doubts))
    rest, from_supply = negative - complex(expected[best]), 0j
    if volts and usual_volts:
        from_supply = _supply_part(rest, complex(*volts) - complex(*usual_volts), now.lag)
    share = max(0.0, abs(rest - from_supply) - float(doubts[best])) * scale
    # The nearest guess errs towards the measurement, so the angle is taken from the middle one.
    angle = cmath.phase(negative - complex(expected.mean()) - from_supply)
    return Unbalance(share, limit, angle, _phase(angle, now), None, abs(from_supply) * scale)


def _against_reversed(point: Point, healthy: Point, scale: float) -> Unbalance:
    """The motor turns the other way than in training.

    The clamps' errors then trade places between the negative and the zero sequence. The supply's
    part keeps its size, but may lie at any angle.
    """
    now, then = point.balance, healthy.balance
    assert now and then
    zero, usual, usual_zero = complex(*now.zero), complex(*then.negative), complex(*then.zero)
    change = complex(*now.negative) - usual_zero
    zero_change = min(zero - usual_zero.conjugate(), zero - usual, key=abs)
    if (clamp := _changed_clamp(change, zero_change, now)) is not None:
        return Unbalance(0.0, SHORT_SHARE, clamp=clamp)
    from_supply = abs(usual - zero) * max(1.0, healthy.amperes / point.amperes)
    share, angle = max(0.0, abs(change) - from_supply) * scale, cmath.phase(change)
    return Unbalance(share, SHORT_SHARE, angle, _phase(angle, now))


def _changed_clamp(change: complex, zero_change: complex, balance: Balance) -> int | None:
    """A short leaves the zero sequence alone, and a clamp's error enters both sequences alike.

    It enters them turned opposite ways, whatever the error is, and that tells the clamp.
    """
    if abs(zero_change) <= max(_CLAMP_SHARE, _CLAMP_RATIO * abs(change)):
        return None
    thirds = cmath.phase(zero_change * change.conjugate()) * 1.5 / math.pi
    return _channel(round(thirds) % 3, balance)


def _expected(usual: complex, zero: complex, ratio: float) -> Complexes:
    """What the healthy unbalance may have become, at 1 / `ratio` of the current.

    The part from the clamps or the motor's build keeps its share. The part from the supply keeps
    its amperes and its angle to the voltage, while the current turns towards the voltage with
    load: its magnetising part, I sin(lag), stays. Which part is which is not known.
    """
    moves = ratio * np.exp(1j * (np.arcsin(np.minimum(np.sin(_LAGS) * ratio, 1)) - _LAGS))
    moves = (_FROM_SUPPLY * (moves - 1)).ravel()
    changes: Complexes = np.concatenate((usual * moves, (usual - zero.conjugate()) * moves))
    return changes + usual


def _supply_part(change: complex, voltage_change: complex, lag: float) -> complex:
    """As much of the change as a sound motor could draw from that change in its voltages."""
    if not voltage_change:
        return 0j
    middle = voltage_change * cmath.exp(1j * (lag + _SUPPLY_ANGLE))
    gain, angle = cmath.polar(change / middle)
    allowed = min(max(angle, -_SUPPLY_SPREAD), _SUPPLY_SPREAD)
    gain *= math.cos(angle - allowed)
    # Explaining nothing is allowed too: a short pulls a weak supply the opposite way.
    return middle * cmath.rect(min(gain, _MOST_SUPPLY_GAIN), allowed) if gain > 0 else 0j


def _phase(angle: float, balance: Balance) -> int | None:
    thirds = (angle - _FIRST_PHASE) * 1.5 / math.pi
    if abs(thirds - round(thirds)) * math.pi / 1.5 > _PHASE_SPREAD:
        return None
    return _channel(round(thirds) % 3, balance)


def _channel(place: int, balance: Balance) -> int:
    """From a place in the phase order."""
    return -place % 3 if balance.reversed else place
