"""The faults that current shows, in words."""

import math
from collections.abc import Sequence

from gearwarden.models.current.baseline import CurrentBaseline, Point
from gearwarden.models.current.rotor import BROKEN_BAR_DB, Rotor
from gearwarden.models.current.windings import Unbalance
from gearwarden.models.diagnosis.results import Fault, Finding, strength_key
from gearwarden.models.machine.elements.motor import MOTOR

_GROWTH_DB = 6.0  # over a sideband that the baseline already had
_OPEN_PHASE_DB = 26.0  # all of the current is unbalanced: twenty times a short's limit


def winding_excess_db(unbalance: Unbalance) -> float:
    """Over the level from which a fault is named."""
    return 20 * math.log10(max(unbalance.share / unbalance.limit, 1e-3))


def bar_excess_db(rotor: Rotor, baseline: CurrentBaseline | None) -> float:
    assert rotor.sideband_db is not None
    known = baseline.sideband_db if baseline else None
    limit = BROKEN_BAR_DB if known is None else max(BROKEN_BAR_DB, known + _GROWTH_DB)
    return rotor.sideband_db - limit


def shorted_turns(
    unbalance: Unbalance, point: Point, currents: Sequence[str], compared: bool
) -> Finding:
    assert point.balance
    phase = None if unbalance.phase is None else currents[unbalance.phase]
    where = f"{_phase(phase)} of the motor's stator" if phase else "the motor's stator"
    advice = "Test the windings' resistance and insulation soon: a short spreads quickly."
    if point.balance.voltage_negative:
        cause = "The supply's voltages do not explain it."
    else:
        cause = "An unbalanced supply or a bad contact looks the same, as no voltages are given."
        advice = f"Measure the three voltages at the motor. If they are equal, t{advice[1:]}"
    return _finding(
        "stator_winding",
        phase or MOTOR,
        phase or currents[0],
        winding_excess_db(unbalance),
        f"The currents point to shorted turns in {where}. {cause}",
        advice,
        f"Negative-sequence current is {math.hypot(*point.balance.negative):.1%} of the "
        f"{point.amperes:.3g} A drawn at {point.hz:.1f} Hz. {unbalance.share:.1%}, at "
        f"{math.degrees(unbalance.angle):.0f}°, is beyond what "
        f"{'the healthy motor showed' if compared else 'unequal clamps explain'}; the limit is "
        f"{unbalance.limit:.0%}." + " The angle lies between two phases." * (phase is None),
    )


def broken_bars(rotor: Rotor, channel: str, baseline: CurrentBaseline | None) -> Finding:
    assert rotor.sideband_db is not None
    slip = (
        f"That is twice the measured slip of {rotor.slip:.2%}."
        if rotor.confirmed
        else "Nothing else shows the slip, so a load that swings at this rate would look the same."
    )
    return _finding(
        "rotor_bar",
        MOTOR,
        channel,
        bar_excess_db(rotor, baseline),
        "The current points to broken or cracked bars in the motor's rotor.",
        "Avoid needless starts, and have the rotor's bars and end rings tested.",
        f"A pole-pass sideband stands {-rotor.sideband_db:.0f} dB under the supply's line, "
        f"{rotor.pole_pass_hz:.2f} Hz below it; a sound rotor's is over {-BROKEN_BAR_DB:.0f} dB "
        f"under. {slip}",
    )


def open_phase(channel: str, point: Point) -> Finding:
    return _finding(
        "electrical",
        MOTOR,
        channel,
        _OPEN_PHASE_DB,
        f"The motor has lost {_phase(channel)}, and is overheating on the other two.",
        "Stop it, and check that phase's fuse, contactor and terminals.",
        f"The other two carry {point.amperes:.3g} A, equal and opposite. With an open clamp they "
        "would still be a third of a cycle apart.",
    )


def unbalanced_supply(point: Point) -> str:
    assert point.balance and point.balance.voltage_negative
    return (
        f"The supply's voltages are {math.hypot(*point.balance.voltage_negative):.1%} unbalanced, "
        f"which explains the currents' {math.hypot(*point.balance.negative):.0%}. That heats the "
        "motor: check the supply and its contacts."
    )


def slight_unbalance(unbalance: Unbalance) -> str:
    return (
        f"The currents are {unbalance.share:.0%} unbalanced. The supply can cause that much, and "
        "so can a few shorted turns: measure the three voltages, or compare with a baseline."
    )


def lost_clamp(channel: str) -> str:
    return (
        f"Sensor {channel} shows no current while the motor runs. Check that the clamp is closed "
        "around its conductor, and its cable."
    )


def changed_clamp(channel: str) -> str:
    return (
        f"Sensor {channel} does not agree with the other phases: the three currents do not add "
        "up as they should. Check that the clamp is fully closed, and its range. If it is sound, "
        "test that phase for a leak to earth."
    )


def _phase(channel: str) -> str:
    return channel if "phase" in channel.lower() else f"phase {channel}"


def _finding(
    fault: Fault, part: str, channel: str, excess_db: float, message: str, advice: str, figures: str
) -> Finding:
    return Finding(
        fault, part, channel, excess_db, message, advice, strength_key(fault, part), figures
    )
