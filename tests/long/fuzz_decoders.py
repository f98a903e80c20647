"""Fuzz both serial decoders with numba's bounds checks on.

    python tests/long/fuzz_decoders.py [ROUNDS]

Compiled code reads past an array without a sign, so the quick tests alone could miss that.
"""

import os
import random
import sys
import tempfile

cache = tempfile.TemporaryDirectory()
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache.name}

import numpy as np  # noqa: E402

from gearwarden.firmware_bridge import frames, lines, source  # noqa: E402

TEXT = b"Ready\nx,y\n1.5,-2e3\n+.5,nan\nx:1 y=inf\n# note\n1 2\n3\t4\r\n5;6e\n"


def damaged(data):
    data = bytearray(data)
    for _ in range(random.randrange(4)):
        at = random.randrange(len(data) + 1)
        start = random.randrange(len(data) + 1)
        patch = random.choice([random.randbytes(random.randrange(4)), data[start : start + 20]])
        data[at : at + random.randrange(5)] = patch
    return bytes(data)


def frame_stream():
    channels = (frames.WireChannel("x", "g"),) * random.randint(1, 5)
    description = frames.Description(100, channels, random.choice(list(frames.CODES)))
    # Damage before the check is added reaches the parser; damage after it tests the search.
    parts = [frames.frame(frames.DESCRIPTION, 1, 0, damaged(description.pack()))]
    for counter in range(0, 12, 3):
        payload = damaged(random.randbytes(3 * description.row_bytes))
        parts.append(frames.frame(frames.SAMPLES, 1, counter, payload))
    return damaged(b"".join(parts))


def feed(decoder, data):
    cut = random.randrange(len(data) + 1)
    try:
        return sum(len(b.samples) for part in (data[:cut], data[cut:]) for b in decoder.feed(part))
    except source.SourceError:
        return 0


random.seed(0)
np.seterr(all="ignore")
rounds = int(sys.argv[1]) if sys.argv[1:] else 100_000
text = lines.LineDecoder(source.StreamInfo(100, ("x", "y"), ("", "")))
from_frames = sum(feed(frames.FrameDecoder(), frame_stream()) for _ in range(rounds))
from_text = sum(feed(text, damaged(TEXT)) for _ in range(rounds))
assert from_frames and from_text
print(f"{rounds:,} streams of each kind gave {from_frames:,} and {from_text:,} samples, no crash")
