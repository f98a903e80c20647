from datetime import UTC, datetime

import numpy as np
import pytest

from support.recordings import gaps, machine, noise, read

START = datetime(2026, 3, 19, 8, tzinfo=UTC).timestamp()
TAGS = ["temp", "vib", "amps"]
X = (noise(200, 3) + np.array([61, 12, 14])).round(2)
RIG = machine(*TAGS, unit="", kind="telemetry")
READINGS = [(10.0 * i, tag, X[i, k]) for i in range(len(X)) for k, tag in enumerate(TAGS)]


def saved(tmp_path, header, form, readings=READINGS):
    def line(seconds, tag, value, quality=""):
        unix = START + seconds
        time = datetime.fromtimestamp(unix, UTC).replace(tzinfo=None)
        comma = str(value).replace(".", ",")
        return form.format(t=time, unix=unix, tag=tag, v=value, comma=comma, q=quality) + "\n"

    path = tmp_path / "x.csv"
    path.write_text(header + "".join(line(*reading) for reading in readings))
    return path


@pytest.mark.parametrize("order", ["time", "tag", "newest first"])
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Tag,Timestamp,Value\n", "{tag},{t},{v}"),
        ("Value,Quality,DateTime,TagName\n", "{v},192,{t},{tag}"),
        ("Date,Time,Point Name,Description,Value\n", "{t:%Y-%m-%d,%X},{tag},the {tag},{v}"),
        ("VarName;TimeString;VarValue;Validity;Time_ms\n", "{tag};{t:%d.%m.%Y %X};{comma};1;4,5"),
        ("entity_id,state,last_changed\n", "{tag},{v},{t:%Y-%m-%dT%XZ}"),
        ("time,asset,metric,value\n", "{unix},pump,{tag},{v}"),
        ("Zeit;Bezeichner;Zahl\n", "{t};{tag};{comma}"),
        ("", "{t},{tag},{v}"),
    ],
)
def test_each_tag_is_a_channel(tmp_path, header, form, order):
    readings = sorted(READINGS, key=lambda r: r[1]) if order == "tag" else READINGS
    path = saved(tmp_path, header, form, readings[:: -1 if order == "newest first" else 1])
    samples, _, blocks = read(path, RIG)
    np.testing.assert_array_equal(samples, X)
    np.testing.assert_array_equal(blocks[0].times, START + 10 * np.arange(len(X)))


def test_parquet_too(tmp_path):
    import pyarrow.parquet

    seconds, tags, values = zip(*READINGS, strict=True)
    table = {"time": START + np.array(seconds), "tag": tags, "value": values}
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "x.parquet")
    np.testing.assert_array_equal(read(tmp_path / "x.parquet", RIG)[0], X)


@pytest.mark.parametrize(
    ("title", "good", "bad"),
    [
        ("Quality", "Good", "Bad_CommFailure"),
        ("Quality", 192, 0),
        ("Quality", 0, 1),
        ("StatusCode", 0, 2147483648),
        ("Validity", 1, 0),
        ("Questionable", False, True),
    ],
)
def test_a_reading_of_bad_quality_is_missing(tmp_path, title, good, bad):
    readings = [(*reading, good) for reading in READINGS]
    readings[31], readings[60] = (100, "vib", 0.0, bad), (200, "temp", "I/O Timeout", good)
    expected = X.copy()
    expected[10, 1] = expected[20, 0] = np.nan
    path = saved(tmp_path, f"Tag,Time,Value,{title}\n", "{tag},{t},{v},{q}", readings)
    np.testing.assert_array_equal(read(path, RIG)[0], expected)


def test_tags_on_their_own_clocks(tmp_path):
    readings = [(10 * i + 0.3 * (i % 2), "temp", X[i, 0]) for i in range(200)]
    readings += [(10 * i + 2, "vib", X[i, 1]) for i in range(100)]  # and then it falls silent
    readings += [(60 * i, "amps", X[i, 2]) for i in range(34)]
    readings += [(i, "unused", 1.0) for i in range(2000)]
    path = saved(tmp_path, "tag,time,value\n", "{tag},{unix},{v}", sorted(readings))
    samples, _, blocks = read(path, RIG)
    assert not gaps(blocks)
    np.testing.assert_array_equal(samples[:, 0], X[:, 0])
    np.testing.assert_array_equal(samples[:100, 1], X[:100, 1])
    assert np.isnan(samples[105:, 1]).all()
    np.testing.assert_array_equal(samples[:, 2], X[:34, 2].repeat(6)[:200])


def test_each_tag_has_its_own_unit(tmp_path):
    readings = [
        (*reading, {"temp": "degF", "vib": "mm/s"}.get(reading[1], "")) for reading in READINGS
    ]
    path = saved(tmp_path, "tag,time,value,unit\n", "{tag},{t},{v},{q}", readings)
    samples = read(path, machine("temp", unit="degC", kind="telemetry"))[0]
    np.testing.assert_allclose(samples[:, 0], (X[:, 0] - 32) / 1.8)


def test_a_column_of_states_makes_no_long_table(tmp_path):
    readings = [(10 * i, "on" if i % 7 else "off", X[i, 0]) for i in range(200)]
    path = saved(tmp_path, "time,mode,temp\n", "{t},{tag},{v}", readings)
    np.testing.assert_array_equal(read(path, machine("temp", kind="telemetry"))[0], X[:, :1])


@pytest.mark.parametrize(("title", "rows"), [("time,name,temp", 50), ("time,id,value", 1)])
def test_batches_and_row_numbers_are_no_tags(tmp_path, title, rows):
    readings = [(10 * i, f"B{i // rows}", X[i, 0]) for i in range(200)]
    path = saved(tmp_path, title + "\n", "{t},{tag},{v}", readings)
    rig = machine(title.split(",")[2], kind="telemetry")
    np.testing.assert_array_equal(read(path, rig)[0], X[:, :1])


def test_no_reading_is_lost_under_coarse_stamps_nor_doubled_by_overlapping_exports(tmp_path):
    coarse = [(seconds // 40, tag, value) for seconds, tag, value in READINGS]
    for readings in (coarse, READINGS + READINGS[-90:]):
        path = saved(tmp_path, "tag,time,value\n", "{tag},{t},{v}", readings)
        np.testing.assert_array_equal(read(path, RIG)[0], X)


def test_opc_node_ids_are_tags_and_no_serial_log(tmp_path):
    path = saved(tmp_path, "NodeId,time,value\n", "ns=2;s={tag},{unix},{v}")
    rig = machine(*TAGS, columns=[f"*={tag}" for tag in TAGS], kind="telemetry")
    np.testing.assert_array_equal(read(path, rig)[0], X)


def test_a_panels_own_notes_are_no_tags(tmp_path):
    path = saved(tmp_path, "VarName;TimeString;VarValue;Validity;Time_ms\n", "{tag};{t};{v};1;4")
    path.write_text(
        path.read_text() + '"$RT_OFF$";"2026-03-19 09:00:00";0;2;5\n"$RT_COUNT$";602;;;;\n'
    )
    np.testing.assert_array_equal(read(path, RIG)[0], X)
