"""What a careful installer looks at in an accelerometer's signal. No I/O."""

from collections.abc import Iterator, Sequence

import numpy as np

from gearwarden.kernels.units import STANDARD_GRAVITY, find_unit
from gearwarden.models.arrays import Floats
from gearwarden.models.machine.description import Channel
from gearwarden.tools.setup.checks import Check

NO_GRAVITY_G = 0.05  # IEPE sensors, and sketches that subtract the mean, show none
GRAVITY_G = (0.75, 1.3)  # a cheap sensor's offset alone can be a quarter of a g
LEAST_HEADROOM = 3.0  # a damaged bearing's knocks are several times the healthy peak
SEGMENT = 1024  # samples in one spectrum, at least
DEAD_DB = 15.0
BEARING_HZ = 1000.0  # early bearing damage rings above this


def g_per_unit(channel: Channel) -> float | None:
    """None unless it is a waveform of acceleration."""
    unit = find_unit(channel.unit)
    if unit and unit.quantity == "acceleration" and channel.role == "waveform":
        return unit.scale / STANDARD_GRAVITY
    return None


def check_gravity(machine: str, channels: Sequence[Channel], means: Floats) -> Iterator[Check]:
    """However a three-axis sensor is tilted, its steady readings add up to 1 g."""
    axes = [
        (channel.name, mean * factor)
        for channel, mean in zip(channels, means.tolist(), strict=True)
        if (factor := g_per_unit(channel))
    ]
    for first in range(0, 0 if len(axes) % 3 else len(axes), 3):
        names, steady = zip(*axes[first : first + 3], strict=True)
        g = float(np.linalg.norm(steady))
        words = f"{', '.join(names)} together show a steady {g:.3g} g"
        if GRAVITY_G[0] <= g <= GRAVITY_G[1]:
            yield Check("ok", machine, f"{words}, as gravity should")
        elif g > NO_GRAVITY_G:
            advice = "if they are one sensor's axes, check its unit, scale and offset"
            yield Check("warn", machine, f"{words}, where gravity is 1 g; {advice}")


def check_headroom(subject: str, unit: str, mean: float, swing: float, full: float) -> Check:
    """`swing` is the furthest that the signal went from its mean."""
    factor = max(full - abs(mean), 0.0) / swing
    words = f"its peaks can grow {factor:,.1f} times before they clip at ±{full:.3g} {unit}"
    if factor >= LEAST_HEADROOM:
        return Check("ok", subject, words)
    advice = "choose a wider `range` or a less sensitive sensor, or a fault will be cut off"
    return Check("warn", subject, f"{words}; {advice}")


def dies_at(stretches: Sequence[Floats], rate: float) -> float | None:
    """The frequency above which a signal holds next to nothing, if that is far too low.

    Each octave is judged by its median, which is the floor between the machine's tones.
    """
    length = max(SEGMENT, 2 ** int(np.log2(rate / 4)))
    segments = [
        stretch[start : start + length]
        for stretch in stretches
        for start in range(0, len(stretch) - length + 1, length)
    ]
    if not segments or not np.isfinite(signals := np.array(segments, np.float64)).all():
        return None
    signals -= signals.mean(axis=1, keepdims=True)
    power = np.mean(np.abs(np.fft.rfft(signals * np.hanning(length))) ** 2, axis=0)
    firsts = 2 ** np.arange(2, int(np.log2(length)) - 1)  # each octave's first line
    floors = np.array([np.median(power[first : 2 * first]) for first in firsts])
    # Against the middle one of three octaves or more, so that one resonance is no reference.
    for octave in range(3, len(firsts)):
        edge = float(firsts[octave] * rate / length)
        dead = floors[octave:].max() * 10 ** (DEAD_DB / 10) < np.median(floors[:octave])
        if dead and edge <= min(rate / 8, BEARING_HZ):
            return edge
    return None


def check_bandwidth(subject: str, stretches: Sequence[Floats], rate: float) -> Iterator[Check]:
    if top := dies_at(stretches, rate):
        yield Check(
            "warn",
            subject,
            f"its spectrum dies above about {top:,.0f} Hz, though the rate allows {rate / 2:,.0f}. "
            "If the machine is running, a filter in the sensor or a soft mounting is hiding "
            "bearing damage",
        )
