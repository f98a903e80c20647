"""Measures a belt's slip, and names a damaged belt from the harmonics of its rate."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import Examination, typical_slips, vibration_rows
from gearwarden.models.diagnosis.peaks import find_comb
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.description import Belt, Line, Machine
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE, SHAFT_HARMONICS, TALL

RATE_HARMONICS = np.arange(1.0, 6)
RATE_TURNS = 40  # of the belt, to part its harmonics from the shafts'
FEWEST_RATE_TURNS = 6
SECOND_LINE = 0.15  # of the tallest: a single line could be anything's
ADVICE = "Look for cracks, lumps and uneven wear. Check the tension and the pulleys' alignment."


def belt_slips(machine: Machine, stretches: list[Tracked]) -> dict[str, float]:
    """The share by which each belt's shaft lags its pulleys' ratio, where its lines show that."""
    return typical_slips([slips_in(machine, stretch) for stretch in stretches])


def slips_in(machine: Machine, stretch: Tracked) -> dict[str, float]:
    """If the stretch's speed is only nominal, the first slip holds that speed's error too."""
    slips: dict[str, float] = {}
    rows = vibration_rows(machine)
    guessed = stretch.speed_from == "nominal" and not machine.rpm
    for name in machine.shafts() if machine.belts and rows and not guessed else ():
        shafts, lines = machine.shafts(slips), machine.lines(slips)
        shaft, driver = shafts[name], shafts[name].driver
        if not driver or driver.below or not shaft.below:
            continue  # it has no belt of its own, or follows one whose slip is not known
        moved = set(lines) - set(machine.lines(slips | {name: 0.0}))
        witnesses = [
            multiple * line.order
            for line in lines
            if line in moved
            and line.order
            and line.below == shaft.below
            and _is_witness(machine, line)
            for multiple in (1, 2)
        ]
        loose = NOMINAL_TOLERANCE * (stretch.speed_from == "nominal" and not slips)
        span = (1 - shaft.below - loose, 1 + shaft.above + loose)
        taken = _exact_orders(lines, stretch.rpm)
        if found := find_comb(stretch, rows, sorted(set(witnesses)), span, taken):
            factor, comb = found
            if len(comb) > 1 or (shaft.order in comb and not loose):
                slips[name] = 1 - factor
    return slips


def _is_witness(machine: Machine, line: Line) -> bool:
    """A planetary stage's tallest line lies beside its mesh, so it would mislead."""
    if line.kind == "mesh":
        return any(pair.name == line.part for pair in machine.gear_pairs)
    return line.kind in ("shaft", "blade", "user")


def _exact_orders(lines: list[Line], rpm: float) -> Float64s:
    """Where a sound machine has lines that are known to belong to other parts."""
    harmonics = np.arange(1.0, SHAFT_HARMONICS + 1)
    exact = [
        line.hz(rpm) * 60 / rpm
        for line in lines
        if not line.fault and (line.fixed_hz or not line.tolerance)
    ]
    return np.outer(np.array(exact), harmonics).ravel()


def wanted_seconds(machine: Machine, rpm: float) -> float:
    rates = [line.hz(rpm) for line in machine.lines() if line.kind == "belt"]
    return RATE_TURNS / min(rates) if rates else 0.0


def examine_belts(examination: Examination) -> None:
    for belt in examination.machine.belts:
        if belt.name not in examination.slips:
            examination.diagnosis.limits.append(
                f"The parts behind {belt.title} were not examined: no line shows their speed "
                "within 5% of slip. Check the pulleys' sizes, and the belt's tension."
            )
        elif examination.speed_known:
            # Slip grows with load as well as with wear, so it is a trend and names nothing.
            slip = 100 * examination.slips[belt.name]
            examination.diagnosis.metrics[f"{belt.name}.slip_percent"] = slip
        for line in examination.lines:
            if line.kind == "belt" and line.part == belt.name and examination.speed_known:
                _examine_rate(examination, belt, line)


def _examine_rate(examination: Examination, belt: Belt, line: Line) -> None:
    orders = (line.order or 0) * RATE_HARMONICS
    if orders[0] * examination.turns < FEWEST_RATE_TURNS:
        examination.diagnosis.limits.append(
            f"The state of {belt.title} was not examined: that needs {FEWEST_RATE_TURNS} of its "
            "turns without a break."
        )
        return
    taken = np.r_[_exact_orders(examination.lines, examination.rpm), _half_orders(examination)]
    span, factors, each = (1 - line.below, 1 + line.above), [], []
    for stretch in examination.stretches:
        # With nothing found, the noise at the nominal places stands in as the baseline.
        rms, heights = stretch.lines(orders)
        factor, comb = find_comb(stretch, examination.rows, orders.tolist(), span, taken) or (1, {})
        rms *= np.abs(orders[:, None] - taken).min(axis=1) * stretch.turns > 4
        heights[:] = 0
        for column, order in enumerate(orders.tolist()):
            if peak := comb.get(order):
                rms[examination.rows, column], heights[:, column] = peak.rms, peak.height
        factors.append(factor)
        each.append((rms, heights))
    rms, heights = median(each)
    orders = orders * median(factors)
    labels = [f"rate_{k:.0f}x" for k in RATE_HARMONICS]
    damaged = []
    for sizes in examination.sizes(belt.name, labels, orders, rms, heights):
        examination.note_sizes("belt", belt.name, sizes)
        grown = (sizes.excess >= SECOND_LINE * sizes.excess.max()) & (heights[sizes.row] >= TALL)
        if examination.is_large(sizes) and np.count_nonzero(grown) > 1:
            damaged.append(sizes)
    if not damaged:
        return
    for multiple in range(1, 2 * len(orders)):
        examination.explain(multiple * orders[0])
    worst = max(damaged, key=examination.rank)
    evidence = (
        f"{examination.in_words(worst)}, in the harmonics of the belt rate, "
        f"{orders[0] * examination.rpm / 60:.2f} Hz."
    )
    message = f"Wear, damage or slack in {belt.title}."
    examination.name("belt", belt.name, worst.row, message, ADVICE, evidence)


def _half_orders(examination: Examination) -> Float64s:
    """A loose shaft, known by its long series of harmonics, makes half orders as well."""
    halves = [np.empty(0)]
    for name, shaft in examination.shafts.items():
        _, heights = examination.measure(name, np.arange(5.0, 11))
        if np.count_nonzero(heights.max(axis=0) >= TALL) >= 5 and examination.follows(name):
            halves.append(shaft.order * np.arange(0.5, 4))
    return np.concatenate(halves)
