"""What is said and plotted about bearings."""

import numpy as np

from gearwarden.models.diagnosis.defects import Defect
from gearwarden.models.diagnosis.envelopes import EnvelopeSpectra
from gearwarden.models.diagnosis.families import HARMONICS, Family
from gearwarden.models.diagnosis.impacts import Source
from gearwarden.models.diagnosis.results import Curve, Fault
from gearwarden.models.machine.elements.bearing import Bearing

PARTS: dict[Fault, str] = {
    "outer_race": "outer race",
    "inner_race": "inner race",
    "rolling_element": "rolling element",
    "cage": "cage",
}


def damage(fault: Fault, part: str | None) -> str:
    bearing = f"bearing {part}" if part else "a bearing"
    if fault not in PARTS:
        return f"Damage to {bearing}."
    return f"Damage to {'a' if fault == 'rolling_element' else 'the'} {PARTS[fault]} of {bearing}."


def advice(fault: Fault) -> str:
    if fault == "cage":
        return "A cage can fail without further warning: inspect the bearing soon."
    return "Check the lubricant for debris and plan to replace the bearing."


def impacts(family: Family, shaft_hz: float, channel: str) -> str:
    low, high = family.spectra.bands[family.row] * shaft_hz
    return (
        f"Impacts at {family.order * shaft_hz:.4g} Hz with {family.lines} harmonics, "
        f"{family.strength:.0f} dB above the noise, on channel {channel} "
        f"at {low:.0f}-{high:.0f} Hz."
    )


def fit(defect: Defect, order: float) -> str:
    rate = order / defect.shaft.order
    return f"That is {rate:.3f} per turn, {rate / defect.rate - 1:+.1%} from the geometry."


def why_unplaced(fits: list[Defect], speed_confirmed: bool, unlisted: bool) -> str:
    if len({defect.fault for defect in fits}) > 1:
        return f"They fit the {' and the '.join(map(_title, fits))} alike."
    if fits or not speed_confirmed:
        return "The shaft's speed is not confirmed, so the damaged part cannot be told."
    remedy = "Add the bearing" if unlisted else "Add its geometry or orders"
    return f"They keep step with no shaft. {remedy} to the machine file to learn which part it is."


def bursts(hz: float | None, strength: float, channel: str) -> str:
    how = f"at about {hz:.3g} Hz" if hz else "that come and go with the cage"
    return f"Bursts of impacts {how}, {strength:.0f} dB above a steady hiss, on channel {channel}."


def other_source(fits: list[Defect], hz: float, source: Source) -> str:
    cause = f"which fits the {_title(fits[0])}" if fits else "as from a damaged bearing"
    seen = f"There are impacts at {hz:.4g} Hz, {cause}."
    if source.kind == "part":
        return (
            f"{seen} But they keep step with the {source.name}, as those of vanes or a coupling "
            "do, while a bearing slips."
        )
    return (
        f"{seen} But that is also a multiple of the mains frequency. If they end the moment that "
        "power is cut, they are electrical."
    )


def not_examined(defects: list[Defect]) -> str:
    return (
        f"Bearing {defects[0].bearing.name}: the signal is too short, or its sample rate too low, "
        f"to examine the {', '.join(PARTS[defect.fault] for defect in defects)}."
    )


def curve(
    bearing: Bearing | None,
    defects: list[Defect],
    spectra: EnvelopeSpectra,
    row: int,
    channel: str,
    shaft_hz: float,
) -> Curve:
    low, high = spectra.bands[row] * shaft_hz
    subject = f" for bearing {bearing.name}" if bearing else ""
    return Curve(
        f"Envelope spectrum{subject}: {channel}, {low:.0f}-{high:.0f} Hz",
        "Hz",
        "dB above the noise",
        spectra.step * spectra.shaft * shaft_hz,
        (10 * np.log10(spectra.ratios[row].clip(0.3))).tolist(),
        {
            PARTS[defect.fault]: [k * defect.order * shaft_hz for k in range(1, HARMONICS + 1)]
            for defect in defects
        },
    )


def _title(defect: Defect) -> str:
    return f"{PARTS[defect.fault]} of bearing {defect.bearing.name}"
