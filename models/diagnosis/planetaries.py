"""Names a damaged tooth in a planetary stage, from the rate at which it is struck.

Planets come and go past the sensor, so a sound stage swells at their passing, and has sidebands
there. That is also the rate of a ring's tooth, which is therefore known only by its sharp blows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.examination import Examination
from gearwarden.models.diagnosis.gears import LOCAL_ADVICE
from gearwarden.models.diagnosis.modulation import USABLE, modulation_spectrum, without_tones
from gearwarden.models.diagnosis.peaks import WANDER
from gearwarden.models.diagnosis.tracked import Tracked, median
from gearwarden.models.machine.description import Planetary
from gearwarden.models.measure.speed import TALL, VISIBLE

FEWEST_CARRIER_TURNS = 4
# A smooth swell has few harmonics, and blows have many. These are the ones that must show.
BLOW_HARMONICS = {"sun": np.arange(1.0, 7), "planet": np.arange(1.0, 7), "ring": np.arange(3.0, 11)}
BLOW_DEPTH = 0.03
TONE_LIMIT = 12.0  # blows that keep exact step are themselves a row of low tones, which must stay
BLOW_BANDS = ((0.08, 0.25), (0.15, 0.45), (0.3, 0.7), (0.5, 1.0))  # shares of the usable spectrum
# The share by which the mesh swings at a tooth's rate: with no baseline, and beyond the baseline's.
SWING, SWING_GROWN = 0.25, 0.1
RING_SHARE = 0.003  # of the mesh's power; less may be the far sidebands of passing planets
RING_SWING_HARMONICS, RING_SWING_GROWN = np.arange(4.0, 7), 0.025
USUAL_HARMONICS, USUAL_SIDEBANDS = 4, 3
SPEED_ERROR = 0.004
CLEARLY = 1.5


class _Envelope(NamedTuple):
    row: int
    depths: Float32s
    heights: Float32s
    carrier_turns: float
    of_mesh: bool  # else of a band in which blows would ring
    share: float = 1.0  # the band's power over that of the stage's usual lines

    def at(self, multiples: Float64s) -> tuple[Float32s, Float32s]:
        """Depths and heights at these multiples of the carrier's speed; 0 out of range."""
        bins = np.rint(multiples * self.carrier_turns).astype(np.int64)
        inside = (bins > 2) & (bins < len(self.depths) - 1)
        bins = bins * inside
        return self.depths[bins] * inside, self.heights[bins] * inside


class _Sign(NamedTuple):
    """Evidence against one wheel; it is named from an `excess` of 1."""

    excess: float = 0.0
    depth: float = 0.0
    row: int = 0
    blows: bool = False


def examine_planetaries(examination: Examination) -> set[str]:
    """Returns the shafts with which a damaged tooth's blows keep step."""
    struck: set[str] = set()
    for stage in examination.machine.planetaries:
        carrier = stage.carrier(examination.shafts)
        if not examination.follows(carrier.name):
            continue
        if carrier.order * examination.turns < FEWEST_CARRIER_TURNS:
            examination.diagnosis.limits.append(
                f"The teeth of {stage.name} were not examined: that needs "
                f"{FEWEST_CARRIER_TURNS} turns of its carrier without a break."
            )
        elif _examine_stage(examination, stage, carrier.name):
            struck |= {stage.name, examination.machine.driving_shaft(stage)}
    return struck


def _examine_stage(examination: Examination, stage: Planetary, carrier: str) -> bool:
    rates = stage.tooth_rates()
    for harmonic in (1, 2, 3):
        for sideband in range(-stage.planets, stage.planets + 1):
            order = examination.shafts[carrier].order
            examination.explain(order * (harmonic * stage.ring + sideband))
    envelopes = [
        _envelopes(examination, stage, stretch, orders[carrier])
        for stretch, orders in zip(examination.stretches, examination.orders, strict=True)
    ]
    shafts = [
        shaft.order / examination.shafts[carrier].order for shaft in examination.shafts.values()
    ]
    signs = {}
    for wheel in rates:
        each = sorted(_blows(own, wheel, rates[wheel], shafts) for own in envelopes)
        signs[wheel] = each[(len(each) - 1) // 2]
    if all(sign.excess < 1 for sign in signs.values()):
        swings = {wheel: _swing(examination, stage, wheel, envelopes) for wheel in rates}
        signs |= {wheel: max(signs[wheel], swing) for wheel, swing in swings.items()}
    for wheel, sign in signs.items():
        examination.note_strength("gear_local", f"{stage.name} {wheel}", 2 * sign.excess)

    if all(sign.excess < 1 for sign in signs.values()):
        return False
    suspects = [wheel for wheel, sign in signs.items() if CLEARLY * sign.excess >= 1]
    # A slow rate's harmonics may hold a fast one's, but never the other way round.
    deepest = max(signs[wheel].depth for wheel in suspects)
    suspects = [wheel for wheel in suspects if CLEARLY * signs[wheel].depth >= deepest]
    wheel = min(suspects, key=lambda wheel: rates[wheel] * (2 if wheel == "planet" else 1))
    sign, hz = signs[wheel], rates[wheel] * examination.shafts[carrier].order * examination.rpm / 60
    # With some numbers of teeth, two wheels are struck at one rate.
    alike = [one for one in suspects if abs(rates[one] / rates[wheel] - 1) < SPEED_ERROR]
    which = " or ".join(f"{'a' if one == 'planet' else 'the'} {one}" for one in alike)
    part = f"{stage.name} {' or '.join(alike)}"
    examination.note_strength("gear_local", part, 2 * sign.excess)
    if sign.blows:
        examination.doubt_bearings(f"the damaged tooth in {stage.name}")
    what = "Sharp blows" if sign.blows else f"The mesh swings by {sign.depth:.0%}"
    examination.name(
        "gear_local",
        part,
        sign.row,
        f"A damaged tooth on {which} of {stage.name}.",
        LOCAL_ADVICE,
        f"{what} on {examination.channels[sign.row].label}, in step with the {hz:.2f} Hz at which "
        "such a tooth meshes.",
    )
    return True


def _envelopes(
    examination: Examination, stage: Planetary, stretch: Tracked, carrier: float
) -> list[_Envelope]:
    turns, top = carrier * stretch.turns, int(USABLE * stretch.spectrum.shape[1])
    rates = stage.tooth_rates()
    highest = max(rates["sun"] * 7, rates["planet"] * 13, rates["ring"] * 11)
    lines, mesh, found = int(highest * turns) + 2, stage.ring * turns, []
    bands = [(int(low * top), int(high * top)) for low, high in BLOW_BANDS]
    bands += [(int(0.5 * mesh), int(1.5 * mesh))] * (1.5 * mesh <= top)
    usual = _usual_bins(stage, turns, top)
    for row in examination.rows:
        powers = stretch.amplitudes[row, :top].astype(np.float64) ** 2
        sound = max(powers[usual].sum(), 1e-300)
        for first, last in bands:
            band = without_tones(stretch, row, first, last, TONE_LIMIT) * ~usual[first:last]
            share = float(powers[first:last][~usual[first:last]].sum() / sound)
            found.append(_Envelope(row, *modulation_spectrum(band, lines), turns, False, share))
        for harmonic in (1, 2):
            first, last = int((harmonic - 0.5) * mesh), int((harmonic + 0.5) * mesh)
            if last <= top and stretch.ratios[row, first:last].max() >= TALL:
                band = stretch.spectrum[row, first:last].copy()
                _remove_other_lines(examination, stage, stretch, band, first)
                found.append(_Envelope(row, *modulation_spectrum(band, lines), turns, True))
    return found


def _usual_bins(stage: Planetary, carrier_turns: float, bins: int) -> NDArray[np.bool]:
    usual = np.zeros(bins, np.bool)
    for place in (stage.usual_lines(USUAL_HARMONICS, USUAL_SIDEBANDS) * carrier_turns).tolist():
        reach = min(2 + WANDER * place, stage.planets * carrier_turns / 4)
        usual[max(0, round(place - reach)) : round(place + reach) + 1] = True
    return usual


def _remove_other_lines(
    examination: Examination,
    stage: Planetary,
    stretch: Tracked,
    band: NDArray[np.complex64],
    first: int,
) -> None:
    """Another part's tone would beat with the mesh, as if that swung."""
    bins_per_hz = 60 / stretch.rpm * stretch.turns
    for line in examination.lines:
        if line.kind in ("mesh", "blade", "supply", "user") and line.part != stage.name:
            for multiple in (1, 2, 3):
                low, high = line.span_hz(stretch.rpm, multiple)
                start = int(low * (1 - SPEED_ERROR) * bins_per_hz) - 3 - first
                stop = int(high * (1 + SPEED_ERROR) * bins_per_hz) + 4 - first
                band[max(0, start) : max(0, stop)] = 0


def _blows(envelopes: list[_Envelope], wheel: str, rate: float, shafts: list[float]) -> _Sign:
    """`rate` and `shafts` are in turns of the carrier."""
    best = _Sign()
    # A planet's tooth strikes with both flanks, or mainly with its damaged one.
    for multiples in [BLOW_HARMONICS[wheel] * rate * k for k in (1, 2)[: 1 + (wheel == "planet")]]:
        for envelope in envelopes:
            if envelope.of_mesh and wheel == "ring":
                continue  # the sidebands of passing planets beat at these very rates
            steps = int(2 * SPEED_ERROR * multiples[-1] * envelope.carrier_turns) + 1
            factors = 1 + SPEED_ERROR * np.linspace(-1, 1, 2 * steps + 1)
            depths, heights = envelope.at(np.multiply.outer(factors, multiples))
            fit = int(np.log(heights.clip(1)).sum(axis=1).argmax())
            # All but one of the harmonics must stand out.
            depth, height = np.sort(depths[fit])[1], np.sort(heights[fit])[1]
            excess = float(min(depth / BLOW_DEPTH, height / VISIBLE))
            if wheel == "ring" and float(depth) * envelope.share < RING_SHARE:
                continue
            if excess >= 1:
                excess = float(depth / BLOW_DEPTH)
                typical = float(np.median(depths[fit]))
                spacing = float(multiples[1] - multiples[0])
                if _is_a_shafts(envelope, spacing, factors[fit], typical, shafts):
                    continue
            best = max(best, _Sign(excess, float(depth), envelope.row, True))
    return best


def _is_a_shafts(
    envelope: _Envelope, rate: float, factor: float, depth: float, shafts: list[float]
) -> bool:
    """Blows once in each turn of some shaft hold every rate that is a multiple of its speed."""
    for shaft in shafts:
        times = round(rate / shaft)
        if times and abs(rate / shaft / times - 1) < SPEED_ERROR:
            between = np.array([k for k in range(1, 6 * times) if k % times], np.float64)
            if (
                between.size
                and np.median(envelope.at(factor * shaft * between)[0]) > depth / CLEARLY
            ):
                return True
    return False


def _swing(
    examination: Examination, stage: Planetary, wheel: str, envelopes: list[list[_Envelope]]
) -> _Sign:
    """A soft or worn tooth need not strike: it makes the mesh swing once at each meeting.

    For the ring, only a swing that has grown sharper than the baseline's counts.
    """
    rate, best = stage.tooth_rates()[wheel], _Sign()
    multiples = rate * (RING_SWING_HARMONICS if wheel == "ring" else np.ones(1))
    turns = stage.carrier(examination.shafts).order * examination.turns
    for row in examination.rows:
        each = []
        for own in envelopes:
            mesh = next((one for one in own if one.of_mesh and one.row == row), None)
            if mesh is None:
                return best
            depths, heights = mesh.at(
                np.add.outer(multiples, np.arange(-1, 2) / mesh.carrier_turns)
            )
            each.append((np.median(depths.max(axis=1)), np.median(heights.max(axis=1))))
        depth, height = median(each).tolist()
        key = f"{stage.name}.{examination.channels[row].name}.{wheel}_swing"
        examination.diagnosis.metrics[key] = depth
        if key in examination.baseline:
            grown = RING_SWING_GROWN if wheel == "ring" else SWING_GROWN
            excess = depth / (grown + 2 * examination.baseline[key])
        else:
            # At a low multiple of the planets' passing, a sound stage swings as much.
            usual = round(rate / stage.planets) <= 3 and abs(rate - round(rate)) * turns < 3
            excess = 0.0 if usual else depth / SWING
        best = max(best, _Sign(excess * (height >= TALL), depth, row))
    return best
