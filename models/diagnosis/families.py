"""Families of harmonics in envelope spectra: each is a train of impacts, or a gentle swell.

Depth is the modulation of a band at a harmonic, as a share of what sharp impacts alone would give.
No sideband is deeper than the line that it flanks, so the deepest family is the true rate.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.tones import best_family, erase_peaks, list_families
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.diagnosis.envelopes import POINTS_PER_BIN, EnvelopeSpectra

HARMONICS = 4
# Evidence is minus the natural log of a bound on the chance that noise makes the line.
LINE_EVIDENCE = 4.0
# For the lines beside the tallest. With the tallest, noise gets there in under 1e-9 of tries.
FAMILY_EVIDENCE = 12.0
FEWEST_BINS = 2.5  # between harmonics, for a Hann window to part them
# What strikes once a turn of a cage is brief against its period, and has many harmonics.
COMB_HARMONICS, COMB_LINES = 8, 6
EVEN = 0.4  # the least share of the deepest harmonic that the first must have
# Lines this nearly as deep as a family's are its peers in a comb, and not its sidebands. Only a
# defect that passes through the load has deep sidebands.
PEERS, PEERS_OF_MOVING = 0.65, 0.82
SLIGHT = 0.15
SAME_LINE_BINS = 0.7
MOST_FAMILIES = 24


@dataclass(frozen=True)
class Family:
    spectra: EnvelopeSpectra
    row: int  # in which it is deepest
    order: float  # of the fundamental, per turn of the input shaft
    lines: int  # how many harmonics stand out
    depth: float  # the harmonics' mean
    strength: float  # dB: the harmonics' mean height over the floor, in the clearest row
    rows: NDArray[np.int64]  # every row that shows it

    @property
    def channel(self) -> int:
        return int(self.spectra.channels[self.row])

    @property
    def bin_orders(self) -> float:
        """The resolution, in orders of the input shaft."""
        return self.spectra.bin_orders * self.spectra.shaft

    def resolves(self, spacing: float) -> bool:
        return spacing >= FEWEST_BINS * self.bin_orders

    def is_part_of_comb(self, every: int, peers: float = PEERS_OF_MOVING) -> bool:
        """Whether it is just every so-manieth line of a slower family."""
        if every < 2 or not self.resolves(self.order / every):
            return False
        own = self.order * np.arange(1, self.lines + 1)
        below, centre, above = self._sizes(own + self.order / every * np.array([[-1], [0], [1]]))
        return bool((below + above).sum() >= 2 * peers * centre.sum())

    def has_lines(self, orders: Float64s) -> bool:
        """Whether there is a line at each of these orders, of some depth beside its own."""
        heights = self.spectra.ratios[self.row, self._columns(orders)]
        standing = evidence(heights, self.spectra.averages) >= LINE_EVIDENCE
        return bool((standing & (self._sizes(orders) >= SLIGHT * self.depth)).all())

    def second_leads(self) -> bool:
        """Whether its second harmonic is deeper than its first, which no even train's is."""
        first, second = self._sizes(self.order * np.arange(1.0, 3))
        return bool(second > first)

    def _columns(self, orders: Float64s) -> NDArray[np.int64]:
        places = np.rint(orders / (self.spectra.shaft * self.spectra.step)).astype(np.int64)
        return places.clip(0, self.spectra.ratios.shape[1] - 1)

    def _sizes(self, orders: Float64s) -> Float64s:
        columns = self._columns(orders)
        ratios = np.maximum(self.spectra.ratios[self.row, columns], 1)
        return np.asarray(np.sqrt(self.spectra.depths[self.row, columns] * (1 - 1 / ratios)))


def evidence(ratios: Floats, averages: float) -> Float64s:
    """Chernoff's bound for a mean of exponentially distributed powers."""
    above = np.maximum(ratios, 1)
    return np.asarray(averages * (above - 1 - np.log(above)))


def find_families(
    spectra: EnvelopeSpectra, low: float, high: float, harmonics: int = HARMONICS
) -> list[Family]:
    """Those that noise cannot make, deepest first. Orders here are of the spectra's shaft."""
    columns = spectra.ratios.shape[1]
    first = max(low / spectra.step, FEWEST_BINS * POINTS_PER_BIN)
    share = LINE_EVIDENCE / spectra.averages
    least = 1 + share + math.log(1 + share + math.sqrt(share))  # below this no line stands out
    table = list_families(
        spectra.ratios, first, min(high / spectra.step, columns / 2), least, harmonics
    )
    weights = evidence(table[:, 2:], spectra.averages)
    standing = weights >= LINE_EVIDENCE
    # The first harmonic must be there: the rest alone could be another family's.
    real = standing[:, 0] & (weights.sum(axis=1) - weights.max(axis=1) >= FAMILY_EVIDENCE)
    real &= standing.sum(axis=1) >= (COMB_LINES if harmonics > HARMONICS else 2)
    if not real.any():
        return []
    table, lines = table[real], standing[real].sum(axis=1)
    rows, places, ratios = table[:, 0].astype(np.int64), table[:, 1], table[:, 2:]
    at = np.rint(places[:, None] * np.arange(1, harmonics + 1)).astype(np.int64)
    sizes = np.sqrt(spectra.depths[rows[:, None], at.clip(max=columns - 1)] * (1 - 1 / ratios))
    depths = sizes.mean(axis=1) * _is_even(sizes)
    heights = 10 * np.log10(ratios).mean(axis=1)

    families: list[Family] = []
    while depths.any() and len(families) < MOST_FAMILIES:
        best = int(depths.argmax())
        same = np.flatnonzero((np.abs(places - places[best]) <= 1) & (depths > 0))
        clearest = same[heights[same].argmax()]
        order = float(places[clearest] * spectra.step * spectra.shaft)
        count, depth, strength = int(lines[same].max()), float(depths[best]), heights[clearest]
        row = int(rows[best])
        families.append(Family(spectra, row, order, count, depth, float(strength), rows[same]))
        depths[same] = 0
    return families


def _is_even(sizes: Float64s) -> NDArray[np.bool]:
    """Impacts modulate about evenly at their first harmonics.

    A low first one is the sign of a family at twice the rate; a long family that fades early,
    of a swell and not a blow.
    """
    even: NDArray[np.bool] = sizes[:, 0] >= EVEN * sizes.max(axis=1)
    if sizes.shape[1] > HARMONICS:
        even &= sizes[:, :HARMONICS].min(axis=1) >= EVEN * sizes[:, 0]
        lasting = sizes[:, HARMONICS:] >= EVEN * sizes[:, :1]
        even &= 2 * lasting.sum(axis=1) >= lasting.shape[1]
    return even


def strength_near(
    spectra: EnvelopeSpectra, order: float, tolerance: float, harmonics: int, rows: NDArray[np.bool]
) -> tuple[float, int] | None:
    """The best mean height in dB of harmonics near `order`, however faint, and its row.

    None if the spectra cannot hold such a family.
    """
    centre = order / spectra.step
    if centre < FEWEST_BINS * POINTS_PER_BIN or 2 * centre >= spectra.ratios.shape[1]:
        return None
    reach = tolerance * centre + 0.7
    ratios = np.empty((len(spectra.ratios), harmonics))
    best_family(spectra.ratios, centre - reach, centre + reach, ratios)
    heights = np.log10(np.maximum(ratios, 1)).mean(axis=1) * rows
    return 10 * float(heights.max()), int(heights.argmax())


def erase_harmonics(spectra: EnvelopeSpectra, orders: set[float], doubt: float) -> None:
    """Take out the peaks at multiples of these orders of the input shaft, give or take `doubt`."""
    firsts = [order / spectra.shaft / spectra.step for order in orders]
    resolved = [first for first in firsts if first >= FEWEST_BINS * POINTS_PER_BIN]
    places = np.concatenate([[], *(np.arange(at, spectra.ratios.shape[1], at) for at in resolved)])
    erase_peaks(spectra.ratios, places, 0.4 * POINTS_PER_BIN + doubt * places)
