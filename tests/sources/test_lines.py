import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.firmware_bridge.lines import LineDecoder
from gearwarden.firmware_bridge.source import StreamInfo

quick = settings(deadline=None, derandomize=True, max_examples=150, database=None)
ROWS = [[1.5, -2.0], [3.0, 4.25], [-0.5, 600.0], [7.0, 8.0]]


def decode(text, names=("x", "y"), columns=(), size=10**9):
    data = text if isinstance(text, bytes) else text.encode()
    decoder = LineDecoder(StreamInfo(100.0, names, ("",) * len(names)), columns)
    blocks = [b for at in range(0, len(data), size) for b in decoder.feed(data[at : at + size])]
    rows = [row for block in blocks for row in block.samples.tolist()]
    starts = np.cumsum([0] + [len(block.samples) for block in blocks])
    return rows, [start for start, b in zip(starts, blocks, strict=False) if b.gap], decoder


def printed(form, rows=ROWS):
    return "".join(form.format(x=x, y=y) for x, y in rows)


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(
    ("start", "form"),
    [
        ("", "{x},{y}\n"),
        ("", "{x}, {y},\r\n"),
        ("", "{x}\t{y}\r"),
        ("", "  {x:+8.3f} {y:E}\n\n"),
        ("", "{x};{y}\n"),
        ("", "x:{x},y:{y}\n"),
        ("", "Y = {y} | T = 21 | X = {x}\n"),
        ("", "X: {x}  Y: {y}  m/s^2\r\n"),
        ("", "Acceleration Y: {y}g, Acceleration X: {x}g\n"),
        ("", "ch1:{x} ch2:{y}\n"),
        ("", "1: {x} 2: {y}\n"),
        ("", '{{"y": {y}, "x": {x}}}\n'),
        ("", "{x},{y}\n# still here\n"),
        ("\x00\xf8\xffADXL345 test\nRate: 3200 Hz, range 16 g\n", "{x},{y}\n"),
        ("x,y\n", "{x},{y}\n"),
        ("Ready\nmillis,Y (g),X (g)\n", "17,{y},{x}\n"),
        ("y x\n", "{y} {x}\n"),
        ("Calibrating x\n", "{x},{y}\n"),
        ("first,second\n", "{x},{y}\n"),
    ],
)
def test_what_sketches_print(start, form, size):
    assert decode(start + printed(form), size=size)[:2] == (ROWS, [])


def test_an_unexplained_extra_column_is_not_guessed_at():
    text = printed("1000,{x},{y}\n")
    rows, _, decoder = decode(text)
    assert rows == []
    assert "3 values" in decoder.problem and "columns" in decoder.problem
    assert decode(text, columns=(2, 3))[0] == ROWS
    assert decode(printed("b:{y} t:1 a:{x}\n"), columns=("a", "b"))[0] == ROWS


@pytest.mark.parametrize(
    "junk", ["1.5", "1,2,3", "1.2.3,4", "1-2,3", "Booting v1 2", "x,y", "1,\xff2", "9" * 9000]
)
def test_junk_is_a_gap_and_no_sample(junk):
    text = printed("{x},{y}\n")
    assert decode(f"{text}{junk}\n{text}", size=100)[:2] == (ROWS * 2, [4])


def test_a_banner_with_one_number_is_no_sample_of_a_single_channel():
    assert decode("Rate: 800 Hz\n1\n2\nRange: 4 g\n3\n", ("x",))[:2] == ([[1], [2], [3]], [2])


def test_unprintable_values_are_missing_values():
    rows, gaps, _ = decode("1,2\nnan,-inf\novf,NaN\n1e400,-1e999\n")
    assert np.isnan(rows[1:]).all() and len(rows) == 4 and not gaps


def test_a_header_in_another_unit_is_refused():
    decoder = LineDecoder(StreamInfo(100.0, ("x", "y"), ("g", "m/s^2")))
    assert decoder.feed(b"x (g),y (g)\n1,2\n3,4\n5,6\n") == []
    assert "'y (g)' is not in m/s^2" in decoder.problem
    assert decoder.feed("x [g],y [m/s²]\n1,2\n".encode())


def test_a_new_header_reorders_what_follows():
    assert decode("1,2\ny,x\n1,2\n")[:2] == ([[1, 2], [2, 1]], [1])


def test_the_header_outlives_a_reconnection():
    *_, decoder = decode("y,x\n1,2\n")
    decoder.restart(mid_line=True)
    assert decoder.feed(b"3,4\n5,6\n")[0].samples.tolist() == [[6, 5]]


@quick
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=1),
    st.sampled_from(["{!r}", "{:.2f}", "{:.6e}", "{:+.25f}", "{:.0f}.", "{:G}"]),
)
def test_numbers_agree_with_python(values, form):
    texts = [form.format(value) for value in values]
    rows = decode("\n".join(texts) + "\n", ("x",))[0]
    np.testing.assert_allclose(np.ravel(rows), list(map(float, texts)), rtol=1e-15, atol=1e-280)


@quick
@given(st.binary(max_size=300) | st.text("0123456789.,-+eE: \nxy#naif").map(str.encode))
def test_any_bytes_are_survived(noise):
    rows = decode(noise + b"\n" + printed("x:{x} y:{y}\n").encode(), size=13)[0]
    assert rows[-4:] == ROWS
