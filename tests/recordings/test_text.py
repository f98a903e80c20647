import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.models.errors import InputError
from gearwarden.tools.recordings import contents, decoding, text
from gearwarden.tools.recordings.contents import SettingNeeded
from gearwarden.tools.recordings.stream import DamagedRecording, list_recordings
from support.recordings import machine, noise, read

X = noise()
RIG = machine("a", "b", sample_rate=1000)


def lines(row="{a},{b}", values=X):
    return "".join(row.format(a=a, b=b, i=i, t=i / 1000) + "\n" for i, (a, b) in enumerate(values))


def commas(row):
    return lines(row).replace(".", ",")


ORDINARY = {
    "plain": "a,b\n" + lines(),
    "no header": lines(),
    "byte-order mark and Windows line ends": "\ufeff" + ("a,b\n" + lines()).replace("\n", "\r\n"),
    "old Mac line ends": ("a,b\n" + lines()).replace("\n", "\r"),
    "no last line end": "a,b\n" + lines().rstrip(),
    "other order, case and spacing": " B , note , A \n" + lines("{b}, ok, {a}"),
    "semicolons and decimal commas": "a;b\n" + commas("{a};{b}"),
    "tabs and decimal commas": commas("{a}\t{b}"),
    "spaces and decimal commas": commas("{a}  {b}"),
    "quoted decimal commas": "a,b\n" + commas('"{a}"|"{b}"').replace("|", ","),
    "aligned with spaces": "  a (g)   b (g)\n" + lines("{a:12.4e} {b:12.4e}"),
    "as NumPy saves it": "# from rig 3\n# b a\n" + lines("{b} {a}"),
    "as NumPy saves it, with a remark": "# from rig 3 today\n" + lines("{a} {b}"),
    "as pandas saves it": ",a,b\n" + lines("{i},{a},{b}"),
    "as pandas saves no names": "0,1\n" + lines(),
    "titles": "Pump 3, drive end\n\nb,a\n" + lines("{b},{a}"),
    "metadata": "Operator,Kim\nGain,10\nRange,5\nSerial,1234\nb,a\n" + lines("{b},{a}"),
    "metadata and no header": "Gain,10\n" + lines(),
    "Excel's separator line": "sep=;\nb;a\n" + lines("{b};{a}"),
    "unit row": "b,a\n[g],[g]\n" + lines("{b},{a}"),
    "unit row of dashes": "b,a\n-,-\n" + lines("{b},{a}"),
    "group names": "Motor,\nb,a\n" + lines("{b},{a}"),
    "a row that we cannot place": "n,b,a\ncalibrated in May\n" + lines("{i},{b},{a}"),
    "totals": "n,a,b\n" + lines("r{i},{a},{b}") + "Total,3.5,4.5\nSt. dev,1,1\nMax,3,3\n",
    "a repeated header": "a,b\ng,g\n" + lines(values=X[:99]) + "a,b\ng,g\n" + lines(values=X[99:]),
    "closing words": "a,b\n" + lines() + "End of export\n",
    "bare separators": "a,b\n" + lines(values=X[:9]) + ",\n\n" + lines(values=X[9:]) + ",\n,\n",
    "trailing separators": "a,b,\n" + lines("{a},{b},"),
    "serial numbers": "n,a,b\n" + lines("#{i},{a},{b}"),
    "a remark over two lines": "a,b,note\n" + lines('{a},{b},""').replace('""', '"x\ny"', 1),
    "a first row over two lines": "n,b,a\n" + lines("r,{b},{a}").replace("r", '"x\ny"', 1),
    "a header over two lines": '"b\n[g]","a\n[g]"\n' + lines("{b},{a}"),
    "as R saves it": '"b" "a"\n' + lines('"{i}" {b} {a}'),
    "names behind a label": ";Gain, low\n;Headers, time,b,a\n" + lines("{t},{b},{a}") + ";Off, 3\n",
    "an analyser's legend": "Legend\tb\ta\t\nOn/Off\tON\tON\t\nVolts/Unit\t1\t1\t\n\nData\n"
    + lines("{b}\t{a}\t"),
    "an oscilloscope's numbered channels": "x-axis,1,2\nsecond,g,g\n" + lines("{t},{a},{b}"),
    "copied from a serial monitor": lines("10:00:00.123 -> {a},{b}"),
    "a padded title and no header": "Pump 3,\n,\n" + lines(),
    "plus or minus": "a,b\n" + lines().replace(",0", ",±0"),
    "units in the cells": "a;b\n" + commas("{a} g;{b}g"),
    "a unit in one cell": "a (g),b\n" + lines().replace(",", " g,", 1),
    "wide brackets": "a（g）,b【g】\n" + lines(),
    "typographic minus": "a,b\n" + lines().replace("-", "−"),
    "last line cut off": "a,b\n" + lines() + "0.1",
    "time first, with no header": lines("{t},{a},{b}"),
    "channels in rows": "\n".join(" ".join(map(str, channel)) for channel in X.T),
}


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("block", [1 << 22, 300])
def test_ordinary_files_give_the_same_samples(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(text, "SMALLEST_FOR_ARROW", 1000)
    monkeypatch.setattr(text, "ARROW_PAYS_AFTER", 0)
    monkeypatch.setattr(text, "FOOTER_CHARACTERS", 50)
    path = tmp_path / "x.csv"
    path.write_bytes(ORDINARY[name].encode())
    samples, rate, _ = read(path, RIG)
    np.testing.assert_array_equal(samples, X)
    assert rate == 1000


@pytest.mark.parametrize("header", ["", "a\n", "Title\n\na (g)\n", "a\ng\n", "Length: 6 s\n"])
@pytest.mark.parametrize("mark", ".,")
def test_one_column(tmp_path, header, mark):
    path = tmp_path / "x.txt"
    path.write_text(header + lines("{a}").replace(".", mark))
    np.testing.assert_array_equal(read(path, machine("a", sample_rate=1000))[0], X[:, :1])


@pytest.mark.parametrize(
    "header",
    [
        "a (m/s^2),b [mm/s²]",
        "a,b\nm/s2,mm/s^2",
        "a / m/s²,b in mm/s2",
        "a_mps2,b_mm/s2",
        "Rig,Rig\na,b\n(m/s²),(mm/s²)\nSmp,Smp",
    ],
)
def test_units_are_converted(tmp_path, header):
    path = tmp_path / "x.csv"
    path.write_text(f"{header}\n{lines()}", "utf-8")
    np.testing.assert_allclose(read(path, RIG)[0], X / [9.80665, 9806.65])


@pytest.mark.parametrize(
    "title", ["# Sample rate: 12800 Hz", "Sampling frequency [kHz];12,8", "fs=12800, gain 10"]
)
def test_a_rate_in_the_title_is_the_files_own(tmp_path, title):
    path = tmp_path / "x.csv"
    path.write_text(f"{title}\nUnit: mg\na;b\n{lines('{a};{b}')}")
    samples, rate, _ = read(path, RIG)
    assert rate == 12800
    np.testing.assert_allclose(samples, X / 1000)


def test_each_cell_may_have_its_own_unit(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("a\n500 mg\n0.25 g\n750 mg\n")
    assert read(path, machine("a", kind="telemetry"))[0][:, 0] == pytest.approx([0.5, 0.25, 0.75])


def test_compressed_text_is_read_in_a_folder(tmp_path):
    np.savetxt(tmp_path / "x.csv.gz", X)
    (tmp_path / "old.tar.gz").write_bytes(b"x")
    (path,) = list_recordings([tmp_path])
    np.testing.assert_array_equal(read(path, RIG)[0], X)


def test_each_column_shows_its_own_decimal_mark(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("a;b;c\n0,5;1.234;0.125\n1,234;2.345,5;1.125\n")
    samples = read(path, machine("a", "b", "c", kind="telemetry"))[0]
    assert samples.tolist() == [[0.5, 1234, 0.125], [1.234, 2345.5, 1.125]]


def test_a_comma_that_reads_both_ways_is_asked_about(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text('a,b\n"1,234",1\n"2,345",2\n')
    with pytest.raises(InputError, match=r"line 2, column 'a'.*decimals or thousands"):
        read(path, RIG)
    assert read(path, machine("a", sample_rate=1, settings={"decimal": "."}))[0][0, 0] == 1234


def test_blanks_are_missing_values(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("a,b\n1,\nn/a,2\n#DIV/0!,3\n4,5\n")
    expected = [[1, np.nan], [np.nan, 2], [np.nan, 3], [4, 5]]
    np.testing.assert_array_equal(read(path, RIG)[0], expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("head", ["Unit: m/s²\nLüfter\tb", "Lüfter (m/s²)\tb (°C)"])
@pytest.mark.parametrize("sample", [1 << 20, 1001])
def test_excels_encodings_need_no_setting(tmp_path, monkeypatch, encoding, head, sample):
    monkeypatch.setattr(decoding, "_SAMPLE_BYTES", sample)
    (tmp_path / "x.txt").write_text(head + "\n" + lines("{a}\t{b}"), encoding, newline="\r\n")
    (path,) = list_recordings([tmp_path])
    np.testing.assert_allclose(read(path, machine("Lüfter", sample_rate=1))[0], X[:, :1] / 9.80665)


def test_another_encoding_can_be_named(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("вал,b\n" + lines(), "cp1251")
    told = machine("вал", sample_rate=1, settings={"encoding": "cp1251"})
    np.testing.assert_array_equal(read(path, told)[0], X[:, :1])
    with pytest.raises(SettingNeeded) as refusal:
        read(path, machine("вал", sample_rate=1, settings={"encoding": "utf-8"}))
    assert refusal.value.setting == "encoding"


def test_a_short_first_row_is_left_out_with_a_word(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(contents, "_noted", set())
    path = tmp_path / "x.csv"
    path.write_text("0.25\n" + lines())
    np.testing.assert_array_equal(read(path, RIG)[0], X)
    assert "line 1 holds fewer values" in caplog.text


def test_text_of_any_size_is_read_without_arrow(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setattr(text, "ARROW_PAYS_AFTER", 0)
    path = tmp_path / "x.csv"
    path.write_text("a,b\n" + lines() * 100)
    np.testing.assert_array_equal(read(path, RIG)[0], np.tile(X, (100, 1)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        ("a,c\n" + lines(), "no column 'b'.*it has 'a', 'c'"),
        (lines("{a}"), "no column for channel 'b'"),
        ("a,b,a\n" + lines("{a},{b},{b}"), "fits more than one column"),
        ("a (mm/s),b\n" + lines(), r"channel 'a'.*'mm/s' \(velocity\)"),
        ("a (furlong),b\n" + lines(), "'furlong' is not a known unit"),
        ("a,b\nabout 1,2\n" + lines(), "line 2, column 'a': 'about 1' is not a number"),
        ("a (g),b\n1 mm,2\n" + lines(), "line 2, column 'a': '1 mm' is not a number in g"),
        ("a,X097_b_time\n" + lines(), r'column = "X\*_b_time"'),
        ("a,b\n" + lines() * 3 + "1,x\n" + lines(), "line 902, column 'b'"),
        ("a,b\n" + lines() + "1\n" + lines(), "line 302: has 1 cells"),
        ("a,b\n" + lines() + "1,2,3\n" + lines(), "line 302: has 3 cells"),
        ("a,b\n" + commas("{a},{b}"), "4 values under 2 names"),
        ("Frequency (Hz),a,b\n" + lines("{i},{a},{b}"), "is a spectrum"),
        ("7,7,7\n" * 50, "column 1 is a clock or a counter"),
        ("1," * 600_000, "has a line of over"),
        ("\0\1\2" * 100, "is a binary file"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_are_refused_with_place_and_cause(tmp_path, content, message):
    path = tmp_path / "x.csv"
    path.write_text(content)
    with pytest.raises(InputError, match=f"x.csv.*{message}"):
        read(path, RIG)


def test_line_numbers_hold_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    path = tmp_path / "x.csv"
    path.write_text("Title\na,b\n" + lines() * 20 + "1,x\n" + lines())
    with pytest.raises(DamagedRecording, match="line 6003,"):
        read(path, RIG)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*'ab,,;\t \n\n"#-.e:/(0159', "time", "1.5", "2020-01-31"]), max_size=60
    )
)
def test_any_text_is_read_or_refused_in_our_own_words(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces))
    for rig in (RIG, machine("a", kind="telemetry")):
        try:
            assert read(path, rig)[0].shape[1] == len(rig.channels)
        except InputError as error:
            assert error.__cause__ is None, error


@pytest.mark.parametrize("mark", ".,")
def test_a_long_start_of_whole_numbers_decides_nothing(tmp_path, mark):
    path = tmp_path / "x.csv"
    path.write_text("a;b\n" + "0;0\n" * 1000 + "1.234;0.5\n0.25;2\n".replace(".", mark))
    assert read(path, RIG)[0][-2:].tolist() == [[1.234, 0.5], [0.25, 2]]
