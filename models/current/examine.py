"""The motor's part of a diagnosis: what some seconds of its currents show."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import structs

from gearwarden.models.current import findings
from gearwarden.models.current.baseline import (
    CurrentBaseline,
    Point,
    from_metrics,
    to_metrics,
    typical,
)
from gearwarden.models.current.meter import STOPPED_SHARE, CurrentMeter, Draw, current_rows
from gearwarden.models.current.rotor import SHORTEST_SECONDS, Rotor, RotorWatch
from gearwarden.models.current.windings import SHORT_SHARE, Unbalance, compare, usual_short
from gearwarden.models.diagnosis.results import Diagnosis, Stretch
from gearwarden.models.machine.description import Machine

_STEP_SECONDS = 0.5
_SLOW_STEP_SECONDS = 2.0  # for an inverter so slow that a step holds too few cycles
_LEAST_STEPS = 2  # that must agree, where there are so many
_UNEQUAL_CLAMPS = 0.15  # of zero sequence: one clamp reads two fifths too little
_INRUSH = 3.0  # times the current that follows it


@dataclass
class Survey:
    """Steady running, step by step."""

    currents: list[str]
    draws: list[Draw] = field(default_factory=list)
    rotors: list[Rotor] = field(default_factory=list)

    def carrying(self) -> list[str]:
        """The channels that show the supply's line in most of the running."""
        counts = Counter(name for draw in self.draws for name in draw.carrying)
        return [name for name, count in counts.items() if 2 * count > len(self.draws)]

    def usual_rotor(self) -> Rotor | None:
        """The median by its sideband; the higher of two, as a longer look comes second."""
        seen = [rotor for rotor in self.rotors if rotor.sideband_db is not None]
        seen.sort(key=lambda rotor: rotor.sideband_db or 0)
        return seen[len(seen) // 2] if seen else None


def examine_currents(
    machine: Machine,
    stretches: Sequence[Stretch],
    rate: float,
    baseline: Mapping[str, float] | None,
    diagnosis: Diagnosis,
) -> list[int]:
    """Adds to the diagnosis. Returns the waveforms that are the motor's, and so no vibration."""
    if not current_rows(machine):
        return []
    healthy = from_metrics(baseline or {})
    for seconds in (_STEP_SECONDS, _SLOW_STEP_SECONDS):
        survey = _survey(machine, stretches, rate, seconds)
        if survey.draws:
            break
    else:
        diagnosis.limits.append(
            "The motor was not examined by its current, which shows no steady supply line."
        )
        return []
    carrying = survey.carrying()
    lost = {survey.currents[row] for draw in survey.draws for row in draw.lost}
    names = [machine.channels[i].name for i in machine.indices("waveform")]
    rows = [row for row, name in enumerate(names) if name in carrying or name in lost]
    points = [draw.point for draw in survey.draws if draw.point]
    if healthy and points[-1].amperes < STOPPED_SHARE * healthy.amperes()[0]:
        diagnosis.limits.append("The motor was not examined: it draws almost no current.")
        return rows
    report(survey, healthy, diagnosis)
    rotor = survey.usual_rotor()
    alike = [p for p in points if p.balance] or points
    diagnosis.metrics |= to_metrics(typical(alike), rotor.sideband_db if rotor else None)
    if turning := [rotor for rotor in survey.rotors if rotor.rpm and rotor.slip is not None]:
        diagnosis.rpm, diagnosis.speed_from = turning[-1].rpm, "spectrum"
        diagnosis.metrics["current.slip"] = turning[-1].slip or 0.0
    return rows


def without(stretch: Stretch, rows: list[int]) -> Stretch:
    samples = stretch.samples.copy()
    samples[rows] = 0
    return stretch._replace(samples=samples)


def joined(vibration: Diagnosis, current: Diagnosis) -> Diagnosis:
    found = sorted(vibration.findings + current.findings, key=lambda one: -one.strength)
    speed = current if current.rpm and not vibration.rpm else vibration
    return structs.replace(
        vibration,
        rpm=speed.rpm,
        speed_from=speed.speed_from,
        examined=vibration.examined or current.examined,
        findings=found,
        unclear=vibration.unclear + current.unclear,
        limits=vibration.limits + current.limits,
        metrics=vibration.metrics | current.metrics,
    )


def report(survey: Survey, healthy: CurrentBaseline | None, diagnosis: Diagnosis) -> None:
    """What the survey shows, and what it cannot."""
    _report_phases(survey, diagnosis)
    _report_windings(survey, healthy, diagnosis)
    rotor = survey.usual_rotor()
    if rotor is None:
        diagnosis.limits.append(
            f"The rotor's bars were not examined. That takes {SHORTEST_SECONDS:g} s or more of "
            "unbroken signal at a steady load, and 10 s if the load is light."
        )
        return
    diagnosis.examined = True
    if findings.bar_excess_db(rotor, healthy) > 0:
        channel = survey.draws[-1].carrying[0]
        diagnosis.findings.append(findings.broken_bars(rotor, channel, healthy))


def _survey(machine: Machine, stretches: Sequence[Stretch], rate: float, seconds: float) -> Survey:
    meter = CurrentMeter(machine, rate)
    survey, watch = Survey(meter.currents), RotorWatch(machine, meter.rate)
    for stretch in stretches:
        signal, rpm = meter.reduce(stretch.samples), None
        if stretch.turns is not None and len(stretch.turns) > 1:
            rpm = 60 * rate * float(stretch.turns[-1] - stretch.turns[0]) / (len(stretch.turns) - 1)
        count = max(1, int(signal.shape[1] / (seconds * meter.rate)))
        with np.errstate(all="ignore"):
            draws = [meter.measure(part) for part in np.array_split(signal, count, axis=1)]
        amperes = [draw.point.amperes for draw in draws if draw.point and draw.steady]
        usual = max([*amperes[-1:], float(np.median(amperes or [0.0]))])
        rotors = []
        for draw in draws:
            point = draw.point
            if point and draw.steady and STOPPED_SHARE * usual < point.amperes < _INRUSH * usual:
                survey.draws.append(draw)
                rotors.append(watch.add(draw.current, point, rpm or None))
            else:
                rotors.append(watch.interrupt())
        survey.rotors += filter(None, [*rotors, watch.interrupt(rpm or None)])
    return survey


def _report_phases(survey: Survey, diagnosis: Diagnosis) -> None:
    for row, name in enumerate(survey.currents):
        absent = [draw for draw in survey.draws if row in draw.lost]
        if not _is_enough(len(absent), survey):
            continue
        opened = [draw.point for draw in absent if draw.phase_open and draw.point]
        if 2 * len(opened) > len(absent):
            diagnosis.examined = True
            diagnosis.findings.append(findings.open_phase(name, opened[-1]))
        else:
            diagnosis.limits.append(findings.lost_clamp(name))


def _report_windings(survey: Survey, healthy: CurrentBaseline | None, diagnosis: Diagnosis) -> None:
    points = [draw.point for draw in survey.draws if draw.point and draw.point.balance]
    if not points:
        diagnosis.limits.append(
            "The stator's windings were not examined. That takes a clamp on each of three phases."
        )
        return
    compared = bool(healthy and any(point.balance for point in healthy.points))
    seen = [(compare(point, healthy), point) for point in points]
    over = [pair for pair in seen if pair[0].share > pair[0].limit]
    for row, count in Counter(unbalance.clamp for unbalance, _ in seen).items():
        # The moment at which a short begins can look like a clamp's fault, but not what follows.
        if row is not None and _is_enough(count, survey) and count > len(over):
            diagnosis.limits.append(findings.changed_clamp(survey.currents[row]))
            return
    diagnosis.examined = True
    usual = typical(points).balance
    if not compared and usual and math.hypot(*usual.zero) > _UNEQUAL_CLAMPS:
        levels = np.median([draw.rms for draw in survey.draws], axis=0)
        odd = survey.currents[int(np.abs(levels - np.median(levels)).argmax())]
        diagnosis.limits.append(findings.changed_clamp(odd))
    if not compared and not _is_enough(len(over), survey):
        over = _changes(points)
        compared = _is_enough(len(over), survey)
    if _is_enough(len(over), survey):
        unbalance, point = usual_short(over)
        diagnosis.findings.append(
            findings.shorted_turns(unbalance, point, survey.currents, compared)
        )
        return
    unbalance, point = seen[len(seen) // 2]
    if unbalance.from_supply > SHORT_SHARE:
        diagnosis.unclear.append(findings.unbalanced_supply(point))
    elif unbalance.share > SHORT_SHARE:
        diagnosis.unclear.append(findings.slight_unbalance(unbalance))
    if not compared:
        diagnosis.limits.append(
            f"With no baseline, shorted turns are named only from {unbalance.limit:.0%} of "
            "negative-sequence current."
        )


def _changes(points: list[Point]) -> list[tuple[Unbalance, Point]]:
    """A short that comes or goes within the signal has the most balanced steps as its baseline."""
    by_balance = sorted(points, key=lambda p: abs(complex(*p.balance.negative)) if p.balance else 0)
    own = CurrentBaseline((), (typical(by_balance[: max(_LEAST_STEPS, len(points) // 4)]),))
    seen = ((compare(point, own), point) for point in points)
    return [pair for pair in seen if pair[0].share > pair[0].limit]


def _is_enough(count: int, survey: Survey) -> bool:
    """A share of a long survey, so that a moment's disturbance of the mains is not a fault."""
    steps = len(survey.draws)
    return count >= max(min(_LEAST_STEPS, steps), steps / 20)
