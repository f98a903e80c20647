"""Names damage to gears: to one tooth of a wheel, or spread over the teeth of a pair."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.examination import Examination
from gearwarden.models.diagnosis.gear_metrics import shaft_average, shaft_metrics, wheel_metrics
from gearwarden.models.diagnosis.results import Curve, Diagnosis, Finding, Stretch
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.diagnosis.tracking import track
from gearwarden.models.machine.description import INPUT_SHAFT, GearPair, Machine
from gearwarden.models.measure.speed import TALL

FEWEST_TURNS = 6  # of a wheel, for its average to part it from the others
GAUSSIAN_FM4 = 3.0
LOCAL_FM4 = 7.0
LEAST_REPEATABILITY = 0.5
CLEARLY = 2.0  # the factor by which one wheel's figure must beat another's
MESH_HARMONICS = 5
WEAR_RISE_DB = 6.0
WEAR_SHAPE_DB = 3.0  # load lifts all the harmonics alike; wear lifts the higher ones more

LOCAL_ADVICE = "Look at the teeth for a crack, spall or break, and at the oil for debris."
WEAR_ADVICE = "Check the contact pattern, backlash and oil, and look at the flanks for wear."


@dataclass(frozen=True)
class Wheel:
    pair: str
    side: str  # "driving" or "driven"
    teeth: int
    shaft: str

    @property
    def name(self) -> str:
        return f"{self.pair} {self.side} wheel"

    def metric(self, channel: str, figure: str) -> str:
        return f"{self.pair}.{self.side}.{channel}.{figure}"


Figures = dict[Wheel, dict[str, Float64s]]  # each figure has a value for each channel


def wheels(machine: Machine) -> list[Wheel]:
    return [
        wheel
        for pair in machine.gear_pairs
        for wheel in (
            Wheel(pair.name, "driving", pair.teeth[0], machine.driving_shaft(pair)),
            Wheel(pair.name, "driven", pair.teeth[1], pair.name),
        )
    ]


def examine_gears(examination: Examination, struck: set[str]) -> None:
    """Blows in step with the shafts `struck` are known to come from elsewhere."""
    machine, baseline, diagnosis = examination.machine, examination.baseline, examination.diagnosis
    if not machine.gear_pairs:
        return
    names = [channel.name for channel in examination.channels]
    figures = _measure(examination, names)
    for wheel, values in figures.items():
        for channel, name in enumerate(names):
            diagnosis.metrics |= {
                wheel.metric(name, k): float(v[channel]) for k, v in values.items()
            }
            if healthy := baseline.get(wheel.metric(name, "residual_variance")):
                fourth = float(values["residual_fourth_moment"][channel])
                diagnosis.metrics[wheel.metric(name, "na4_star")] = fourth / healthy**2
    if not baseline:
        diagnosis.limits.append("Wear of all the teeth alike shows only against a baseline.")
    suspects = {
        wheel: values
        for wheel, values in figures.items()
        if wheel.shaft not in struck and not _is_pistons(examination, wheel, values["peak"])
    }
    chipped = struck | _name_local(suspects, machine.shaft_orders(), names, diagnosis)
    for pair in machine.gear_pairs:
        if examination.shafts[pair.name].below:
            continue
        finding = _judge_wear(examination, pair, figures, names)
        # One bad tooth adds to the mesh harmonics of its own shaft too.
        if finding and not chipped & {pair.name, machine.driving_shaft(pair)}:
            diagnosis.findings.append(finding)


def _is_pistons(examination: Examination, wheel: Wheel, peaks: Float64s) -> bool:
    """Valves close at the same angle in every turn too, so there only a new blow counts."""
    names = (channel.name for channel in examination.channels)
    healthy = [examination.baseline.get(wheel.metric(name, "peak"), math.inf) for name in names]
    return examination.machine.reciprocating and bool((peaks < CLEARLY * np.array(healthy)).all())


def _behind_belts(
    examination: Examination, stretch: Tracked, orders: dict[str, float]
) -> list[tuple[Tracked, dict[str, float]]]:
    """A gearbox that a belt drives is followed by its own mesh, as if it were the whole machine."""
    machine, found = examination.machine, []
    for belt in examination.slips:
        pairs: dict[str, GearPair] = {}
        for name, shaft in examination.shafts.items():
            pair = next((pair for pair in machine.gear_pairs if pair.name == name), None)
            if pair and shaft.driver and shaft.driver.name in (belt, *pairs):
                driver = INPUT_SHAFT if shaft.driver.name == belt else shaft.driver.name
                pairs[name] = structs.replace(pair, shaft=driver)
        if not pairs:
            continue
        channels, rpm = tuple(examination.channels), stretch.rpm * orders[belt]
        gearbox = Machine(belt, channels, rpm=rpm, gear_pairs=tuple(pairs.values()))
        own = track(gearbox, Stretch(stretch.samples), stretch.per_turn * stretch.rpm / 60)
        if own and own.locked:
            found.append((own, {name: orders[name] / orders[belt] for name in (belt, *pairs)}))
    return found


def _measure(examination: Examination, names: list[str]) -> Figures:
    machine, diagnosis = examination.machine, examination.diagnosis
    every = zip(examination.stretches, examination.orders, strict=True)
    locked = [
        found
        for stretch, orders in every
        for found in (
            [(stretch, orders)] if stretch.locked else _behind_belts(examination, stretch, orders)
        )
    ]
    if not locked:
        diagnosis.limits.append(
            "Single teeth were not examined: that needs a tacho, or a clear mesh line to follow."
        )
        return {}
    figures: Figures = {}
    for shaft in examination.shafts:
        carried = [wheel for wheel in wheels(machine) if wheel.shaft == shaft]
        if not carried or examination.shafts[shaft].below:
            continue
        usable = [
            (stretch, orders[shaft])
            for stretch, orders in locked
            if shaft in orders
            and stretch.turns * orders[shaft] >= FEWEST_TURNS
            and stretch.per_turn >= 16 * orders[shaft]
        ]
        if not usable:
            diagnosis.limits.append(
                f"The teeth on shaft {shaft} were not examined: that needs {FEWEST_TURNS} of its "
                "turns without a break, and many samples in each."
            )
            continue
        rows: dict[Wheel, list[dict[str, Float64s]]] = {wheel: [] for wheel in carried}
        for stretch, order in usable:
            average = shaft_average(stretch, order, [wheel.teeth for wheel in carried])
            shared = shaft_metrics(average)
            for wheel in carried:
                rows[wheel].append(shared | wheel_metrics(average, wheel.teeth))
        for wheel, each in rows.items():
            common = [key for key in each[0] if all(key in row for row in each)]
            figures[wheel] = dict(
                zip(common, median([[row[k] for k in common] for row in each]), strict=True)
            )
        if diagnosis.curves is not None:
            channel = int(shared["repeated_fm4"].argmax())
            for what, signal in ("average", average.signal), ("residual", average.residual):
                title = f"Synchronous {what} of shaft {shaft}: {names[channel]}"
                unit = machine.channels[machine.indices("waveform")[channel]].unit
                values = signal[channel].tolist()
                diagnosis.curves.append(Curve(title, "degrees", unit, 360 / len(values), values))
    return figures


def _name_local(
    figures: Figures, shafts: dict[str, float], names: list[str], diagnosis: Diagnosis
) -> set[str]:
    """Returns the shafts on which a tooth is damaged."""
    struck: dict[Wheel, int] = {}
    for wheel, values in figures.items():
        fm4 = values["repeated_fm4"] * (values["repeatability"] >= LEAST_REPEATABILITY)
        channel = int(fm4.argmax())
        strength = 20 * math.log10(max(fm4[channel] / GAUSSIAN_FM4, 1))
        diagnosis.strengths[f"gear_local:{wheel.name}"] = strength
        if fm4[channel] >= LOCAL_FM4:
            struck[wheel] = channel
    if not struck:
        return set()
    # Where the ratio is simple, one wheel's blows survive in another's average, at half their
    # size or less.
    loudest = max(struck, key=lambda wheel: figures[wheel]["peak"][struck[wheel]])
    channel = struck[loudest]
    peaks = {wheel: figures[wheel]["peak"][channel] for wheel in struck}
    fits = [wheel for wheel in struck if peaks[wheel] >= 0.75 * peaks[loudest]]
    # With a whole ratio they survive in full in the slower wheel's, but never the other way.
    fastest = max(shafts[wheel.shaft] for wheel in fits)
    fits = _modulating([wheel for wheel in fits if shafts[wheel.shaft] == fastest], figures)
    values, key = figures[fits[0]], f"gear_local:{fits[0].name}"
    part = " or ".join(wheel.name for wheel in fits)
    which = " or the ".join(f"{wheel.name} ({wheel.teeth} teeth)" for wheel in fits)
    message = f"Local tooth damage on the {which}."
    evidence = (
        f"A blow at the same angle in every turn, on {names[channel]}. FM4 is "
        f"{values['fm4'][channel]:.1f} and M6A {values['m6a'][channel]:.0f}, where sound teeth "
        "give about 3 and 15."
    )
    strength = diagnosis.strengths[key]
    diagnosis.findings.append(
        Finding("gear_local", part, names[channel], strength, message, LOCAL_ADVICE, key, evidence)
    )
    return {wheel.shaft for wheel in fits}


def _modulating(wheels: list[Wheel], figures: Figures) -> list[Wheel]:
    """Two wheels on a shaft share an average; the bad one modulates its own mesh."""
    if not all("median_sideband" in figures[wheel] for wheel in wheels):
        return wheels
    sizes = {wheel: float(np.median(figures[wheel]["median_sideband"])) for wheel in wheels}
    most = max(wheels, key=sizes.__getitem__)
    # The same damage spreads thinner on a wheel with more teeth, which so stays in doubt.
    return [
        wheel
        for wheel in wheels
        if CLEARLY * sizes[wheel] > sizes[most]
        or wheel.teeth * sizes[wheel] >= CLEARLY * most.teeth * sizes[most]
    ]


def _judge_wear(
    examination: Examination, pair: GearPair, figures: Figures, names: list[str]
) -> Finding | None:
    """Sound gearboxes differ so much in harmonics and sidebands that only a rise tells wear."""
    baseline, diagnosis = examination.baseline, examination.diagnosis
    multiples = pair.teeth[1] * np.arange(1.0, MESH_HARMONICS + 1)
    orders = examination.shafts[pair.name].order * multiples
    rms, ratios = examination.measure(pair.name, multiples)
    # A harmonic that another pair's mesh shares cannot be laid at this pair's door.
    meshes = (line for line in examination.lines if line.kind == "mesh")
    others = np.array([line.order for line in meshes if line.part != pair.name])
    multiples = orders[:, None] / others
    shared = (np.abs(multiples - np.rint(multiples)) < 1e-3) & (multiples < MESH_HARMONICS + 0.5)
    own = ~shared.any(axis=1)
    higher = np.sqrt((rms[:, 1:] ** 2 * own[1:]).sum(axis=1))
    tallest = (ratios[:, 1:] * own[1:]).max(axis=1)
    key = f"gear_distributed:{pair.name}"
    diagnosis.strengths[key] = _decibels(max(tallest.max(), 1), 1)
    diagnosis.metrics[f"{pair.name}.mesh_prominence_db"] = _decibels(max(ratios[:, 0].max(), 1), 1)

    worn = []
    for channel, name in enumerate(names):
        mesh_key, higher_key = f"{pair.name}.{name}.mesh_rms", f"{pair.name}.{name}.harmonics_rms"
        diagnosis.metrics[mesh_key] = float(rms[channel, 0])
        diagnosis.metrics[higher_key] = float(higher[channel])
        if baseline.get(mesh_key) and baseline.get(higher_key) and tallest[channel] >= TALL:
            rise = _decibels(higher[channel], baseline[higher_key])
            mesh_rise = _decibels(rms[channel, 0], baseline[mesh_key])
            if rise >= max(WEAR_RISE_DB, mesh_rise + WEAR_SHAPE_DB):
                worn.append((rise, mesh_rise, channel))
    # A resonance can lift one harmonic at one sensor; wear shows at most of them.
    if 2 * len(worn) <= np.count_nonzero(tallest >= TALL):
        return None
    rise, mesh_rise, channel = max(worn)
    message = f"Distributed wear of the teeth of {pair.name}."
    evidence = (
        f"The mesh harmonics on {names[channel]} are {rise:.0f} dB above the baseline and the mesh "
        f"line {mesh_rise:+.0f} dB, with no single bad tooth."
        f"{_uneven_wheel(pair, figures, names, baseline)}"
    )
    strength = diagnosis.strengths[key]
    return Finding(
        "gear_distributed", pair.name, names[channel], strength, message, WEAR_ADVICE, key, evidence
    )


def _uneven_wheel(
    pair: GearPair, figures: Figures, names: list[str], baseline: Mapping[str, float]
) -> str:
    """A sentence on the wheel whose sidebands have grown clearly more than its mate's."""
    growth = {}
    for wheel, values in figures.items():
        healthy = [baseline.get(wheel.metric(name, "sideband_ratio"), 0.0) for name in names]
        if wheel.pair == pair.name and "sideband_ratio" in values and all(healthy):
            growth[wheel] = float(np.median(values["sideband_ratio"] / healthy))
    if len(growth) < 2 or max(growth.values()) < CLEARLY * min(growth.values()):
        return ""
    wheel = max(growth, key=growth.__getitem__)
    return f" The sidebands point to the {wheel.side} wheel ({wheel.teeth} teeth)."


def _decibels(amplitude: float, reference: float) -> float:
    return 20 * math.log10(max(amplitude / reference, 1e-9))
