"""Families of harmonics in envelope spectra, and whether one is a train of impacts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.tones import best_family, erase_peaks
from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.diagnosis.envelopes import POINTS_PER_BIN, EnvelopeSpectra

# Evidence is minus the natural log of a bound on the chance that noise makes the line.
LINE_EVIDENCE = 4.0
# For the lines beside the tallest. With the tallest, noise gets there in under 1e-9 of tries.
FAMILY_EVIDENCE = 12.0
FEWEST_BINS = 2.5  # between harmonics, for a Hann window to part them
# What strikes once a turn of a shaft or cage is brief against its period, and has many harmonics.
COMB_HARMONICS, COMB_LINES = 8, 6
DEEPER = 1.5
EVEN = 0.4
SWELL_HARMONICS = 4
SAME_LINE_BINS = 0.4


@dataclass(frozen=True)
class Family:
    order: float  # of the fundamental, per turn of the spectra's shaft
    row: int
    lines: int  # how many harmonics stand out
    depth: float  # the harmonics' mean share of the modulation that sharp impacts alone would give
    first_depth: float  # the fundamental's
    strength: float  # dB: the harmonics' mean height over the floor, in the best band

    @property
    def significant(self) -> bool:
        """Only a family that passes every test is given a depth."""
        return self.depth > 0


def evidence(ratios: Floats, averages: float) -> Float64s:
    """Chernoff's bound for a mean of exponentially distributed powers."""
    above = np.maximum(ratios, 1)
    return np.asarray(averages * (above - 1 - np.log(above)))


def find_family(
    spectra: EnvelopeSpectra,
    order: float,
    tolerance: float,
    harmonics: int,
    fewest_lines: int,
    rows: NDArray[np.int64],
    divisors: tuple[int, ...] = (),
) -> Family | None:
    """The best family near `order` in these rows; None if the spectra cannot hold one.

    It is not significant where it is just every `divisor`th line of a slower family.
    """
    centre = order / spectra.step
    columns = spectra.ratios.shape[1]
    if centre < FEWEST_BINS * POINTS_PER_BIN or fewest_lines * centre >= columns:
        return None
    # Looking a little further tells a family in range from the flank of one outside it.
    reach = tolerance * centre + 0.2
    ratios = np.empty((len(spectra.ratios), harmonics))
    places = best_family(spectra.ratios, centre - reach - 0.5, centre + reach + 0.5, ratios)
    ratios, places = np.maximum(ratios[rows], 1), places[rows]

    weights = evidence(ratios, spectra.averages)
    standing = weights >= LINE_EVIDENCE
    beside = weights.sum(axis=1) - weights.max(axis=1)
    # The first harmonics must be there: the rest alone could be another family's.
    significant = standing[:, : fewest_lines // 2].all(axis=1) & (
        standing.sum(axis=1) >= fewest_lines
    )
    significant &= (beside >= FAMILY_EVIDENCE) & (np.abs(places - centre) <= reach)

    heights = 10 * np.log10(ratios).mean(axis=1)
    best, depth, first = int(heights.argmax()), 0.0, 0.0
    if significant.any():
        at = np.rint(places[:, None] * np.arange(1, harmonics + 1)).astype(np.int64)
        sizes = np.sqrt(spectra.depths[rows[:, None], at.clip(max=columns - 1)] * (1 - 1 / ratios))
        depths = sizes.mean(axis=1) * (significant & _is_even(sizes))
        for row in np.argsort(-depths)[: np.count_nonzero(depths)].tolist():
            if not _is_harmonic(spectra.depths[rows[row]], float(places[row]), divisors):
                best, depth, first = row, float(depths[row]), float(sizes[row, 0])
                break
    order = float(places[best] * spectra.step)
    lines = int(standing[best].sum())
    return Family(order, int(rows[best]), lines, depth, first, float(heights.max()))


def shaft_comb(spectra: EnvelopeSpectra, order: float, doubt: float | None) -> float | None:
    """The order of a shaft that strikes once a turn, if it does; `doubt` is None if it is exact."""
    rows = np.arange(len(spectra.ratios))
    if doubt is not None:
        # Only the first harmonics tell the speed: higher ones may be a bearing line's sidebands.
        first = find_family(spectra, order, doubt, 3, 2, rows)
        if first is None:
            return None
        order = first.order
    comb = find_family(spectra, order, 0.002, COMB_HARMONICS, COMB_LINES - 1, rows)
    if comb is None or not comb.significant:
        return None
    if doubt is not None:
        return comb.order
    return order if abs(comb.order - order) <= 0.002 * order + spectra.step / 16 else None


def _is_even(sizes: Float64s) -> NDArray[np.bool]:
    """Impacts modulate about evenly at their first harmonics.

    A low first one is the sign of a family at twice the rate; a long family that fades early,
    of a swell and not a blow.
    """
    even: NDArray[np.bool] = sizes[:, 0] >= EVEN * sizes.max(axis=1)
    if sizes.shape[1] > SWELL_HARMONICS:
        even &= sizes[:, :SWELL_HARMONICS].min(axis=1) >= EVEN * sizes[:, 0]
    lasting = sizes[:, SWELL_HARMONICS:] >= EVEN * sizes[:, :1]
    even &= 2 * lasting.sum(axis=1) >= lasting.shape[1]
    return even


def _is_harmonic(powers: Float32s, place: float, divisors: tuple[int, ...]) -> bool:
    def power(at: float) -> float:
        return float(powers[max(0, round(at) - 1) : round(at) + 2].max(initial=0))

    return any(
        min(power(place - place / k), power(place + place / k), power(place / k))
        >= power(place) / 2
        for k in divisors
    )


def deeper_stranger(spectra: EnvelopeSpectra, family: Family) -> float | None:
    """The order of a much deeper line that belongs neither to the family nor to the shaft."""
    ratios = spectra.ratios[family.row]
    orders = spectra.step * np.arange(len(ratios))
    foreign = orders > family.order / 2
    for base in (1.0, family.order):
        foreign &= np.abs(orders - base * np.rint(orders / base)) > POINTS_PER_BIN * spectra.step
    powers = (
        spectra.depths[family.row]
        * foreign
        * (evidence(ratios, spectra.averages) >= FAMILY_EVIDENCE)
    )
    deepest = int(powers.argmax())
    return float(orders[deepest]) if powers[deepest] > (DEEPER * family.first_depth) ** 2 else None


def stands_out(spectra: EnvelopeSpectra, row: int, orders: Float64s) -> bool:
    """Whether there is a line at each of these orders."""
    ratios = spectra.ratios[row]
    heights = np.interp(orders / spectra.step, np.arange(len(ratios)), ratios, 0, 0)
    return bool((evidence(heights, spectra.averages) >= LINE_EVIDENCE).all())


def erase(spectra: EnvelopeSpectra, orders: Float64s, doubt: float = 5e-4) -> None:
    """Take out the peaks at these orders, which may be off by the share `doubt`."""
    places = orders / spectra.step
    places = places[(places > 0) & (places < spectra.ratios.shape[1])]
    erase_peaks(spectra.ratios, places, SAME_LINE_BINS * POINTS_PER_BIN + doubt * places)


def harmonics_of(order: float, spectra: EnvelopeSpectra) -> Float64s:
    """Every multiple of `order` in the spectra; none if they lie too close to be parted."""
    if order < FEWEST_BINS * POINTS_PER_BIN * spectra.step:
        return np.empty(0)
    return np.arange(order, spectra.step * spectra.ratios.shape[1], order)
