import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.firmware_bridge.frames import (
    DESCRIPTION,
    SAMPLES,
    SIZES,
    FrameDecoder,
    FrameEncoder,
    StreamDescription,
    WireChannel,
    frame,
)
from gearwarden.firmware_bridge.source import SourceError, StreamInfo
from support import ROOT

quick = settings(deadline=None, derandomize=True, max_examples=150, database=None)
RAMP = StreamDescription(100.0, (WireChannel("n", ""), WireChannel("minus", "")), "int32")


def ramp(encoder, count):
    numbers = encoder.counter % 2**20 + np.arange(count)
    return encoder.encode(np.column_stack([numbers, -numbers]))


def decode(data, piece=10**9, decoder=None):
    decoder = decoder or FrameDecoder()
    pieces = (data[at : at + piece] for at in range(0, len(data), piece))
    return [block for part in pieces for block in decoder.feed(part)]


@quick
@given(
    st.sampled_from(list(SIZES)),
    st.integers(1, 9),
    st.integers(1, 300),
    st.integers(1, 500),
    st.sampled_from([0.2, 3200.0, 51200 / 3, 2e6]),
    st.integers(0, 2**32 - 1),
)
def test_round_trip_however_the_bytes_are_cut(encoding, channels, rows, piece, rate, counter):
    top = 2 ** (8 * SIZES[encoding] - 1)
    counts = np.random.default_rng(counter).integers(-top, top, (rows, channels))
    counts[0, 0], counts[-1, -1] = -top, top - 1
    wires = tuple(WireChannel(f"µ{i}", "g", 0.5, 3.0) for i in range(channels))
    encoder = FrameEncoder(StreamDescription(rate, wires, encoding), frame_bytes=100)
    encoder.counter = counter
    blocks = decode(encoder.encode(counts * 0.5 + 3), piece)
    assert not any(block.gap for block in blocks)
    assert blocks[0].sample_rate == pytest.approx(rate, rel=1e-12)
    decoded = np.concatenate([block.samples for block in blocks])
    np.testing.assert_allclose(decoded, counts * 0.5 + 3, rtol=2e-7)


@quick
@given(
    st.lists(st.tuples(st.integers(100, 5000), st.integers(0, 60), st.binary(max_size=60))),
    st.integers(1, 700),
)
def test_damage_never_gives_a_wrong_sample_or_an_unmarked_gap(cuts, piece):
    encoder = FrameEncoder(RAMP, frame_bytes=80)
    data = bytearray(ramp(encoder, 500))
    for at, size, junk in cuts:
        data[at : at + size] = junk
    blocks = decode(bytes(data) + ramp(encoder, 200), piece)
    expected = None
    for block in blocks:
        numbers = block.samples[:, 0]
        assert (np.diff(numbers) == 1).all() and (block.samples[:, 1] == -numbers).all()
        if expected is not None:
            assert (block.gap, block.lost) == (numbers[0] != expected, numbers[0] - expected)
        expected = numbers[-1] + 1
    assert expected == 700
    assert sum(len(block.samples) for block in blocks) >= 700 - 100 * bool(cuts) - 20 * len(cuts)


@quick
@given(
    st.lists(
        st.tuples(
            st.sampled_from([DESCRIPTION, SAMPLES, 7]),
            st.integers(0, 1),
            st.integers(0, 2**32 - 1),
            st.binary(max_size=64)
            | st.builds(
                lambda at, byte: RAMP.pack()[:at] + byte + RAMP.pack()[at + 1 :],
                st.integers(0, 40),
                st.binary(max_size=1),
            ),
        )
    )
)
def test_sound_frames_with_any_content_give_samples_or_a_clear_error(frames):
    decoder = FrameDecoder()
    for fields in frames:
        try:
            blocks = decoder.feed(frame(*fields))
        except SourceError as error:
            assert "description is faulty" in str(error)
            continue
        for block in blocks:
            assert len(block.samples) * decoder.description.row_bytes == len(fields[3])


def test_noise_and_false_headers_are_not_hoarded():
    decoder = FrameDecoder()
    noise = (
        np.random.default_rng(0).bytes(2_000_000) + frame(SAMPLES, 0, 0, bytes(8192))[:14] * 2000
    )
    assert decode(noise, 4096, decoder) == []
    assert len(decoder._tail) <= 8192 + 18
    assert "baud" in decoder.problem
    assert sum(len(b.samples) for b in decoder.feed(ramp(FrameEncoder(RAMP), 2000))) == 2000


def test_a_restart_is_a_gap_of_unknown_size_and_a_wrap_is_none():
    encoder = FrameEncoder(RAMP, frame_bytes=80)
    encoder.counter = 2**32 - 20
    blocks = decode(ramp(encoder, 50) + ramp(FrameEncoder(RAMP), 10))
    assert [(len(b.samples), b.gap, b.lost) for b in blocks] == [(50, False, 0), (10, True, 0)]


def test_samples_are_never_read_with_another_firmwares_description():
    other = FrameEncoder(
        StreamDescription(50.0, (WireChannel("n", "", 2), WireChannel("m", "")), "int32")
    )
    ramp(other, 10)  # its description is missed
    data = ramp(FrameEncoder(RAMP), 10) + ramp(other, 40) + ramp(other, 4)
    blocks = decode(data)
    assert [(len(b.samples), b.sample_rate, b.gap) for b in blocks] == [
        (10, 100, False),
        (4, 50, True),
    ]


@pytest.mark.parametrize(
    ("names", "unit", "words"),
    [(("a", "b", "c"), "g", "set `columns`"), (("y", "other"), "g", "set `columns`"),
     (("x", "y"), "Nm", "cannot be converted")],
)  # fmt: skip
def test_channels_that_do_not_fit_are_refused(names, unit, words):
    encoder = FrameEncoder(StreamDescription(1.0, (WireChannel("x", "g"), WireChannel("y", "g"))))
    with pytest.raises(SourceError, match=words):
        FrameDecoder(StreamInfo(None, names, (unit,) * len(names))).feed(ramp(encoder, 1))


def test_another_version_is_named():
    head = struct.pack("<4BHHI", 0xB7, 0x47, 2, SAMPLES, 0, 0, 0)
    head += struct.pack("<H", zlib.crc32(head) & 0xFFFF)
    decoder = FrameDecoder()
    assert decoder.feed(head + struct.pack("<I", zlib.crc32(head))) == []
    assert "protocol 2" in decoder.problem


def test_the_example_in_the_protocol_page_decodes():
    text = (ROOT / "docs/protocol.md").read_text().split("```hex")[1].split("```")[0]
    (block,) = decode(bytes.fromhex(text))
    assert block.sample_rate == 3200
    assert block.samples.tolist() == [[1.0], [-0.5]]
