"""Spectra as they are stored, sent and drawn."""

from msgspec import Struct


class Spectra(Struct, frozen=True):
    """Point `i` lies at `i` steps. Levels are dB re 1 unit RMS; the envelope's, re its mean."""

    channels: list[str]
    units: list[str]
    rpm: float | None
    step_hz: float
    spectrum_db: list[list[float]]
    envelope_step_hz: float
    envelope_db: list[list[float]]
