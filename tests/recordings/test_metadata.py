"""Names, units and rates that files state away from the usual place."""

import h5py
import numpy as np
import pyarrow.parquet
import pytest
from nptdms import ChannelObject, GroupObject, TdmsWriter
from scipy.io import savemat

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.overview import describe_file
from gearwarden.tools.recordings.stream import list_recordings
from support import recording_writers
from support.recordings import machine, noise, read

X = noise()
A, B = X.T
T = np.arange(len(X)) / 2000
UNIT = "m/s^2"


def check(path, rig=None):
    samples, rate, _ = read(path, rig or machine("a", "b"))
    np.testing.assert_allclose(samples * 9.80665, X, atol=1e-9)
    assert rate == pytest.approx(2000)


def table(header, row):
    rows = (row.format(t=t, ms=t * 1e3, a=a, b=b) for t, a, b in zip(T, A, B, strict=True))
    return "\n".join([header, *rows])


TEXTS = {
    "units above the names": ("s,m/s2,m/s2\ntime,a,b", "{t},{a},{b}"),
    "labelled rows": ("Sample rate,2000,2000\nUnit,m/s2,m/s2\nChannel,a,b", "r,{a},{b}"),
    "settings under the names": ("time,a,b\nUnit,m/s2,m/s2\nGain,100,99", "{t},{a},{b}"),
    "a unit and an interval in titles": ("Channel unit: m/s2\ndt = 0.5 ms\na,b", "{a},{b}"),
    "ratios as suffixes": ("time_s,a_m_s2,b_m_per_s2", "{t},{a},{b}"),
    "detectors": ("time,a (m/s2 pk),b [m/s2 peak]", "{t},{a},{b}"),
    "a time known by its unit": ("X [ms],a (m/s2),b (m/s2)", "{ms},{a},{b}"),
    "a time with a long name": ("Time since start,a (m/s2),b (m/s2)", "{t},{a},{b}"),
    "a pandas index of seconds": (",a (m/s2),b (m/s2)", "{t},{a},{b}"),
    "pandas durations": ("time,a (m/s2),b (m/s2)", "0 days 00:00:0{t:.6f},{a},{b}"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(tmp_path, name):
    (tmp_path / "x.csv").write_text(table(*TEXTS[name]))
    check(tmp_path / "x.csv")


@pytest.mark.parametrize("row", [3, 800])
def test_a_rare_remark_does_not_stop_info(tmp_path, row):
    lines = [f"{i % 7}.5,{'greased' if i == row else ''}" for i in range(900)]
    (tmp_path / "x.csv").write_text("\n".join(["a,remark", *lines]))
    first = describe_file(tmp_path / "x.csv", RecordingSettings()).channels[0]
    assert (first.name, first.samples, first.missing) == ("a", 900, 0)


def test_row_numbers_are_no_channel(tmp_path):
    (tmp_path / "x.csv").write_text(table(",time,a", "{ms},{t},{a}"))
    assert [c.name for c in describe_file(tmp_path / "x.csv", RecordingSettings()).channels] == [
        "a"
    ]


def test_an_axis_in_hertz_is_a_spectrum(tmp_path):
    (tmp_path / "x.csv").write_text(table("X (Hz),a", "{ms},{a}"))
    with pytest.raises(InputError, match="is a spectrum"):
        read(tmp_path / "x.csv", machine("a", sample_rate=2000))


def test_a_peak_is_not_taken_for_an_rms(tmp_path):
    (tmp_path / "x.csv").write_text(table("time,a (g pk)", "{t},{a}"))
    with pytest.raises(InputError, match="cannot be converted"):
        read(tmp_path / "x.csv", machine("a", unit="g RMS"))


def test_times_that_cannot_be_read_are_pointed_out(tmp_path, caplog):
    (tmp_path / "x.csv").write_text(table("Elapsed,a", "T+{t},{a}"))
    read(tmp_path / "x.csv", machine("a", sample_rate=2000))
    assert "'Elapsed' cannot be read as times" in caplog.text


MATS = {
    "cells of names and units": {
        "data": np.c_[B * 1e3, A],
        "channels": np.array(["b", "a"], object),
        "units": np.array(["mm/s^2", UNIT], object),
    },
    "a matrix of characters": {"data": np.c_[B, A], "channel_names": ["b", "a"], "unit": UNIT},
    "a struct for each sensor": {"b": {"data": B, "unit": UNIT}, "a": {"data": A, "unit": UNIT}},
    "a unit for each variable": {"a": A, "b": B * 1e3, "a_unit": UNIT, "b_unit": "mm/s^2"},
    "time inside the matrix": {"data": np.c_[T, X], "unit": UNIT},
}


@pytest.mark.parametrize("name", MATS)
def test_matlab(tmp_path, name):
    savemat(tmp_path / "x.mat", MATS[name] | {"sample_rate_hz": 2000})
    check(tmp_path / "x.mat")


def test_matlab_73_from_another_writer(tmp_path):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["run/a"], file["run/b"], file["run/fs"] = A / 9.80665, B / 9.80665, 2000
    check(tmp_path / "x.mat")


@pytest.mark.parametrize(
    "timing", [{"wf_increment": 0.5, "wf_xunit_string": "ms"}, {"Sample Rate": 2000.0}]
)
def test_tdms_group_properties(tmp_path, timing):
    group = GroupObject("run", timing | {"unit_string": UNIT})
    with TdmsWriter(tmp_path / "x.tdms") as writer:
        writer.write_segment([group, ChannelObject("run", "a", A), ChannelObject("run", "b", B)])
    check(tmp_path / "x.tdms")


def test_parquet_metadata(tmp_path):
    data = pyarrow.table({"a [m/s2]": A, "b [m/s2]": B}, metadata={"sample_rate": "2000"})
    pyarrow.parquet.write_table(data, tmp_path / "x.parquet")
    check(tmp_path / "x.parquet")


@pytest.mark.parametrize(("width", "kept"), [(1, 4), (2, 5)])
def test_a_series_of_other_sensors_in_the_folder_is_left_out(tmp_path, width, kept):
    for i in range(4):
        np.savetxt(tmp_path / f"acc_{i}.csv", X, delimiter=",")
    np.savetxt(tmp_path / "temp_1.csv", X[:, :width], delimiter=",")
    assert len(list_recordings([tmp_path])) == kept


def test_a_lone_variable_is_the_lone_channel_whatever_its_name(tmp_path):
    savemat(tmp_path / "x.mat", {"bearing": {"gs": noise(300, 1), "sr": 5000, "rate": 25}})
    samples, rate, _ = read(tmp_path / "x.mat", machine("housing"))
    assert (samples.tolist(), rate) == (noise(300, 1).tolist(), 5000)


def test_a_shaft_frequency_called_fs_is_not_the_sample_rate(tmp_path):
    savemat(tmp_path / "x.mat", {"a": noise(300, 1), "fs": 24.9})
    assert read(tmp_path / "x.mat", machine("a", sample_rate=51200))[1] == 51200


def test_a_numpy_archive_is_read_like_matlab_variables(tmp_path):
    np.savez(tmp_path / "x.npz", b=noise()[:, 1], a=noise()[:, 0], fs=2000, unit="mg")
    samples, rate, _ = read(tmp_path / "x.npz", machine("a", "b"))
    np.testing.assert_allclose(samples, noise() / 1000)
    assert rate == 2000


def test_a_stale_tdms_index_hides_no_samples(tmp_path):
    recording_writers.tdms(tmp_path / "x.tdms", noise(), 1000)
    (tmp_path / "x.tdms_index").write_bytes(b"TDSh")
    assert len(read(tmp_path / "x.tdms", machine("a", "b"))[0]) == len(noise())


def test_labview_text_is_known_under_any_suffix(tmp_path):
    recording_writers.lvm(tmp_path / "x.txt", noise(), 1000)
    samples, rate, _ = read(tmp_path / "x.txt", machine("a", "b", unit="m/s2"))
    assert (samples.tolist(), rate) == (noise().tolist(), 1000)
