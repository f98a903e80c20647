"""The envelope's level, and its lines at the bearings' defect rates, in the channels' own units.

Naming looks in whichever band shows the impacts best. A trend needs the same band every time.
"""

import math

import numpy as np

from gearwarden.kernels.envelope import band_envelopes
from gearwarden.models.diagnosis.defects import Defect
from gearwarden.models.diagnosis.envelopes import USABLE
from gearwarden.models.diagnosis.results import DefectLevel, Diagnosis
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.elements.bearing import SLIP_TOLERANCE

BAND_HZ = 500.0, 10_000.0  # the usual filter of hand-held analysers
FEWEST_BINS = 4  # up to a rate, for its line to stand apart from the envelope's mean


def measure_levels(
    stretch: Tracked, channels: dict[int, str], defects: list[Defect], diagnosis: Diagnosis
) -> None:
    """`channels` names the rows to measure."""
    bin_hz = stretch.rpm / 60 / stretch.turns
    high = int(min(BAND_HZ[1] / bin_hz, USABLE * stretch.spectrum.shape[1]))
    low = int(min(BAND_HZ[0] / bin_hz, high / 4))
    spans = {}
    for defect in defects:
        place = defect.order * stretch.turns
        if FEWEST_BINS <= place < (high - low) / 2:
            spans[defect] = slice(
                int(place * (1 - SLIP_TOLERANCE)) - 1, int(place * (1 + SLIP_TOLERANCE)) + 3
            )
    for row, name in channels.items():
        band = stretch.spectrum[row, low:high]
        rms = math.sqrt(2 * np.vdot(band, band).real)
        if not math.isfinite(rms):
            continue
        diagnosis.envelope_levels[name] = rms
        own = [d for d in spans if name in d.bearing.channels or not d.bearing.channels]
        if not own:
            continue
        count = max(spans[defect].stop for defect in own)
        powers = np.abs(band_envelopes(band, np.array([[0, len(band)]]), count)[0]) ** 2
        for defect in own:
            # Slip spreads a line over its neighbours. For a shallow swing, the squared envelope's
            # coefficient is the share by which the envelope swings about its mean.
            swing = math.sqrt(np.convolve(powers[spans[defect]], np.ones(3)).max())
            hz, amplitude = defect.order * stretch.rpm / 60, math.sqrt(2) * rms * swing
            level = DefectLevel(defect.bearing.name, defect.fault, name, hz, amplitude)
            diagnosis.defect_levels.append(level)
