"""Learning a healthy motor's currents: its balance at each duty, and its rotor's sidebands."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.current.baseline import MAX_POINTS, CurrentBaseline, Point, typical
from gearwarden.models.current.examine import Survey, report
from gearwarden.models.current.meter import STOPPED_SHARE, CurrentMeter, Draw, current_rows
from gearwarden.models.current.rotor import RotorWatch
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.windows import window_length
from gearwarden.tools.training.observations import TrainingWindows

_STEP_SECONDS = 1.0
_MOST_STEPS = 20_000
_SAME_DUTY = 0.08  # in the logarithms of current and frequency
_LEAST_STEPS = 3  # of one duty; fewer are a start or a ramp
_START_STEPS = 30
_LEAST_LINE_SHARE = 0.5  # of the steps that carry a current


def with_current(model: Model, files: Sequence[Path], relearn: Sequence[str] = ()) -> Model:
    """The model with what these recordings show of its motor, added to what it knew.

    It is unchanged where no current shows a supply line.
    """
    machine, old = model.machine, model.current
    if not (model.baseline and model.sample_rate and current_rows(machine)):
        return model
    survey = _survey(machine, model.sample_rate, files, old)
    if not survey.draws:
        return model
    lost = [survey.currents[row] for draw in survey.draws for row in draw.lost]
    if 2 * len(lost) > len(survey.draws):
        raise InputError(
            f"{files[0]}: channel {lost[-1]} shows no current while the motor runs. Check that "
            "its clamp is closed and that the motor has all three phases, and record again"
        )
    rotor = survey.usual_rotor()
    points, sideband_db = _points(survey), rotor.sideband_db if rotor else None
    if old and set(relearn).intersection(old.channels):
        old = None  # another clamp has another gain, so the old balance no longer holds
    diagnosis = Diagnosis()
    report(survey, old, diagnosis)
    if old:
        points = [*old.points, *points]
        sideband_db = max((db for db in (sideband_db, old.sideband_db) if db), default=None)
    if len(points) > MAX_POINTS:
        raise InputError(
            f"{machine.name}: a model holds {MAX_POINTS} duties of a motor, and this one would "
            f"have {len(points)}. Train a new model on all duties together"
        )
    channels = old.channels if old else tuple(survey.carrying())
    defects = (*model.baseline.defects, *(finding.message for finding in diagnosis.findings))
    return structs.replace(
        model,
        current=CurrentBaseline(channels, tuple(points), sideband_db),
        baseline=structs.replace(model.baseline, defects=tuple(dict.fromkeys(defects))),
    )


def describe_current(model: Model) -> list[str]:
    """What was learned of the motor, and what cannot be watched."""
    current = model.current
    if not current:
        plain = "Current: it shows no supply line, and is judged as a plain waveform."
        return [plain] * bool(current_rows(model.machine))
    hz = _range([point.hz for point in current.points])
    lines = [f"Motor: {_range(current.amperes())} A at {hz} Hz. Other loads are judged too."]
    balances = [point.balance for point in current.points if point.balance]
    if not balances:
        lines.append("Stator: not watched. That takes a clamp on each of three phases.")
    else:
        shares = _range([round(100 * math.hypot(*one.negative), 1) for one in balances])
        lines.append(
            f"Stator: {shares}% negative-sequence current. "
            + (
                "The voltages tell a short from an unbalanced supply."
                if any(one.voltage_negative for one in balances)
                else "With no voltages, a supply that becomes unbalanced will look like a short."
            )
        )
    if current.sideband_db is None:
        lines.append("Rotor bars: not examined. That takes some unbroken seconds at a steady load.")
    return lines


def _range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in (min(values), max(values))))


def _survey(
    machine: Machine, rate: float, files: Sequence[Path], old: CurrentBaseline | None
) -> Survey:
    meter = CurrentMeter(machine, rate, window_length(machine, rate))
    survey, watch = Survey(meter.currents), RotorWatch(machine, meter.rate)
    draws: list[Draw] = []
    stride, rotors = 1, []
    for number, (draw, after_gap) in enumerate(_draws(machine, rate, files, meter)):
        if after_gap or not (draw.point and draw.steady):
            rotors.append(watch.interrupt())
        if draw.point and draw.steady:
            rotors.append(watch.add(draw.current, draw.point))
        if number % stride == 0:
            draws.append(structs.replace(draw, current=np.empty(0)))
        if len(draws) > _MOST_STEPS:
            draws, stride = draws[::2], 2 * stride
    levels = sorted((d.point.amperes for d in draws if d.point and d.steady), reverse=True)
    if not levels:
        return survey
    # A start draws six times the running current, but not for long.
    held = levels[min(_START_STEPS, len(levels) // 10)]
    least = STOPPED_SHARE * (old.amperes()[0] if old else held)
    running = [draw for draw in draws if max(draw.rms) > least]
    lined = [draw for draw in running if draw.point and draw.steady]
    if len(lined) >= max(1.0, _LEAST_LINE_SHARE * len(running)):
        survey.draws = lined
        survey.rotors = [r for r in (*rotors, watch.interrupt()) if r and r.amperes > least]
    return survey


def _draws(
    machine: Machine, rate: float, files: Sequence[Path], meter: CurrentMeter
) -> Iterator[tuple[Draw, bool]]:
    """Each step, and whether a gap lies before it."""
    waveforms = machine.indices("waveform")
    parts: list[Float64s] = []
    after_gap = True
    for window in TrainingWindows(machine, rate, files, "motor", machine.training.skip):
        if parts and (
            window.after_gap or len(parts) * parts[0].shape[1] >= _STEP_SECONDS * meter.rate
        ):
            yield _measure(meter, parts), after_gap
            parts, after_gap = [], window.after_gap
        parts.append(meter.reduce(window.samples[waveforms], window.offsets[waveforms]))
    if parts:
        yield _measure(meter, parts), after_gap


def _measure(meter: CurrentMeter, parts: list[Float64s]) -> Draw:
    with np.errstate(all="ignore"):
        draw = meter.measure(np.concatenate(parts, axis=1))
    if draw.is_ripple():
        draw.point = None
    return draw


def _points(survey: Survey) -> list[Point]:
    duties = defaultdict(list)
    for point in (draw.point for draw in survey.draws if draw.point and not draw.lost):
        place = (round(math.log(value) / _SAME_DUTY) for value in (point.hz, point.amperes))
        duties[(*place, point.balance and point.balance.reversed)].append(point)
    least = min(_LEAST_STEPS, max(map(len, duties.values())))
    return [typical(points) for points in duties.values() if len(points) >= least]
