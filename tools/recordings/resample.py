"""Streaming change of rate, through libsoxr's band-limited resampler."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from gearwarden.models.arrays import Floats

# In output samples: longer than the filter's reach.
_LEAD_IN = 400


def resampled(
    blocks: Iterable[Floats], from_rate: float, to_rate: float, held: list[int]
) -> Iterator[Floats]:
    """One unbroken stretch at the new rate.

    The `held` channels are slow values, such as a speed. They take the sample before, since a
    filter would ring at each step and spread a missing value.
    """
    if not held:
        yield from _filtered(blocks, from_rate, to_rate)
        return
    waiting: list[Floats] = []  # held values, from sample `first` on

    def noted() -> Iterator[Floats]:
        for block in blocks:
            waiting.append(block[:, held])
            yield block

    first = given = 0
    for out in _filtered(noted(), from_rate, to_rate):
        if len(out):
            values = np.concatenate(waiting)
            rows = ((given + np.arange(len(out))) * (from_rate / to_rate)).astype(np.intp) - first
            rows = rows.clip(0, len(values) - 1)
            out[:, held] = values[rows]
            waiting[:] = [values[rows[-1] :]]
            first, given = first + int(rows[-1]), given + len(out)
        yield out


def _filtered(blocks: Iterable[Floats], from_rate: float, to_rate: float) -> Iterator[Floats]:
    """The stretch's ends are continued by their mirror image, and its offset is taken out
    meanwhile: the filter would otherwise ring at the jump from silence, as at an impact.
    """
    ratio = to_rate / from_rate
    pad = round(_LEAD_IN / ratio)
    stream = None
    to_skip, taken, given = round(pad * ratio), 0, 0

    def convert(samples: Floats, last: bool = False) -> Floats:
        nonlocal to_skip, given
        assert stream is not None
        out: Floats = stream.resample_chunk(np.ascontiguousarray(samples - offset), last)
        skipped = min(to_skip, len(out))
        out = out[skipped : skipped + int(taken * ratio + 1e-6) - given]
        to_skip -= skipped
        given += len(out)
        return out + offset

    for block in blocks:
        taken += len(block)
        if stream is None:
            offset = np.nan_to_num(np.median(block[:1000], axis=0), posinf=0, neginf=0)
            stream = soxr.ResampleStream(from_rate, to_rate, block.shape[1], block.dtype, "HQ")
            recent = block = np.pad(block, ((pad, 0), (0, 0)), "reflect")
        else:
            recent = np.concatenate((recent[-pad - 1 :], block[-pad - 1 :]))
        yield convert(block)
    if stream is not None:
        yield convert(recent[-2 : -pad - 2 : -1], last=True)
