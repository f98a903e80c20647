"""Which families are only the harmonics and sidebands of another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gearwarden.models.diagnosis.defects import RACES, Defect
from gearwarden.models.diagnosis.families import HARMONICS, SAME_LINE_BINS, Family

LEAST_DEPTH = 0.14
ALIKE = 0.9  # a sideband this nearly as deep as its line could be the line
SIDEBANDS = np.arange(-4, 5)


@dataclass(frozen=True)
class Suspect:
    family: Family
    fits: list[Defect]  # likeliest first; empty if the rate is that of no listed bearing


def flanks(family: Family, deeper: Suspect, harmonics: Iterable[int]) -> bool:
    """Whether it is one of these harmonics of a deeper family, or a sideband of one."""
    spacings = [spacing for defect in deeper.fits for spacing in defect.spacings]
    offsets = np.outer(SIDEBANDS, spacings or [deeper.family.spectra.shaft]).ravel()
    places = np.add.outer([k * deeper.family.order for k in harmonics], offsets)
    reach = SAME_LINE_BINS * max(family.bin_orders, deeper.family.bin_orders)
    return bool(np.abs(np.abs(places) - family.order).min() <= reach + 2e-3 * family.order)


def twins(suspect: Suspect, suspects: list[Suspect]) -> list[Suspect]:
    """Its sidebands that are so deep that one of them may be the true rate."""
    return [
        other
        for other in suspects
        if other.family.depth >= ALIKE * suspect.family.depth
        and abs(other.family.order - suspect.family.order) > suspect.family.bin_orders
        and flanks(other.family, suspect, [1])
    ]


def is_kin(family: Family, other: Suspect) -> bool:
    """Whether it is half of a defect's rate, a multiple of it, or the rate of its swell."""
    halves = 2 * family.order / other.family.order
    related = abs(halves - round(halves)) <= 0.005 * halves or flanks(family, other, [0])
    return bool(other.fits) and other.family.depth >= 0.6 * family.depth and related


def is_spin(suspect: Suspect, suspects: list[Suspect]) -> bool:
    """Whether it is a damaged element's spin, of which each turn makes two unequal impacts."""
    family = suspect.family
    return any(
        family.second_leads()
        or other.family.has_lines(other.family.order + defect.spacings[-1] * np.r_[-1, 1])
        for other in suspects
        if abs(other.family.order / family.order - 2) <= 0.01
        for defect in other.fits
        if defect.fault == "rolling_element"
    )


def is_in_comb(family: Family, deeper: Family) -> bool:
    """Whether it is one of the many harmonics of a deeper family."""
    multiple = round(family.order / deeper.order)
    close = abs(family.order - multiple * deeper.order) <= 3e-3 * family.order
    return close and family.is_part_of_comb(multiple)


def is_news(suspect: Suspect, earlier: Suspect) -> bool:
    """What a strong family leaves behind must not pass for a second fault."""
    family, first = suspect.family, earlier.family
    if not (suspect.fits and earlier.fits) or family.depth < max(first.depth / 2, LEAST_DEPTH):
        return False
    halves = family.order / (first.order / 2)
    if (
        flanks(family, earlier, range(HARMONICS + 1))
        or abs(halves - round(halves)) <= 0.02 * halves
    ):
        return False
    defect, before = suspect.fits[0], earlier.fits[0]
    if defect.shaft != before.shaft:
        return True
    # Any damage modulates at the cage's rate, and sidebands at that spacing lie everywhere. And
    # the races' rates add up to a whole number, so each is a far sideband of the other.
    both_races = defect.fault in RACES and before.fault in RACES and defect != before
    return both_races and family.depth >= 0.75 * first.depth
