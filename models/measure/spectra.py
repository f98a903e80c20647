"""Small spectra for people to look at, and the frequencies at which to put cursors."""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.envelope import envelope_spectrum, fast_length_within
from gearwarden.kernels.spectrum import welch
from gearwarden.models.arrays import Floats
from gearwarden.models.diagnosis.bearings import WORDS, defect_rates
from gearwarden.models.machine.description import Machine
from gearwarden.models.spectra import Spectra

POINTS = 512
FLOOR_DB = -200.0
# Bearings ring above the shaft's and the gears' strongest tones. Shares of half the sample rate.
ENVELOPE_BAND = (0.2, 0.9)
ENVELOPE_HARMONICS = 3.3
PLAIN_ENVELOPE_HZ = 500.0


class Cursor(Struct, frozen=True):
    name: str
    kind: str  # "shaft" or "mesh" for the spectrum; "bearing" for the envelope spectrum
    hz: float


def cursors(machine: Machine, rpm: float | None) -> list[Cursor]:
    """The fundamental frequency of every shaft, mesh and bearing defect."""
    rpm = rpm or machine.rpm
    if not rpm:
        return []
    shafts = {name: order * rpm / 60 for name, order in machine.shaft_orders().items()}
    return [
        *(Cursor(f"shaft {name}", "shaft", hz) for name, hz in shafts.items()),
        *(
            Cursor(f"mesh {pair.name}", "mesh", machine.mesh_order(pair) * rpm / 60)
            for pair in machine.gear_pairs
        ),
        *(
            Cursor(f"{bearing.name} {WORDS[fault]}", "bearing", rate * shafts[bearing.shaft])
            for bearing in machine.bearings
            for fault, rate in defect_rates(bearing).items()
        ),
    ]


def compute_spectra(
    machine: Machine, samples: Floats, rate: float, rpm: float | None, points: int = POINTS
) -> Spectra:
    """`samples` is (waveform channels, samples). Each point is the highest line near it."""
    samples = np.asarray(samples, np.float32)
    samples = np.where(np.isfinite(samples), samples, 0)
    if samples.shape[1] < 16:
        samples = np.pad(samples, ((0, 0), (0, 16 - samples.shape[1])), "edge")
    count = fast_length_within(samples.shape[1])
    segment = min(count, 8 * points)
    # A Hann window's noise bandwidth is 1.5 bins.
    lines = np.sqrt(welch(samples, rate, segment) * (1.5 * rate / segment))
    step, spectrum = _thin(lines, rate / segment, points)

    defects = [cursor.hz for cursor in cursors(machine, None) if cursor.kind == "bearing"]
    top = ENVELOPE_HARMONICS * max(defects) if defects else PLAIN_ENVELOPE_HZ
    low, high = (int(share * count / 2) for share in ENVELOPE_BAND)
    wanted = max(2, min(int(top * count / rate), high - low))
    envelope = envelope_spectrum(samples[:, :count], low, high, wanted)
    envelope /= np.maximum(envelope[:, :1], 1e-30)
    envelope[:, 0] = envelope[:, 1]
    envelope_step, envelope_db = _thin(envelope, rate / count, points)

    channels = [machine.channels[i] for i in machine.indices("waveform")]
    names, units = [c.name for c in channels], [c.unit for c in channels]
    return Spectra(names, units, rpm, step, spectrum, envelope_step, envelope_db)


def _thin(amplitudes: Floats, step: float, points: int) -> tuple[float, list[list[float]]]:
    group = max(1, round(amplitudes.shape[1] / points))
    starts = (np.arange(0, amplitudes.shape[1], group) - group // 2).clip(0)
    peaks = np.nan_to_num(np.maximum.reduceat(amplitudes, starts, axis=1).astype(np.float64))
    decibels = 20 * np.log10(peaks.clip(10 ** (FLOOR_DB / 20)))
    return step * group, decibels.round(1).tolist()
