"""Each format is written by its own library, and must give the same samples back."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from scipy.io import savemat, wavfile

from gearwarden.agent.protocol.waveform_file import TelemetryWriter, WaveformWriter
from gearwarden.kernels.units import conversion
from gearwarden.models.errors import InputError
from gearwarden.tools.recordings.stream import DamagedRecording, list_recordings
from support import gearwarden, shared
from support.recording_writers import WRITERS
from support.recordings import gaps, machine, noise, read

X = noise(600)
RIG = machine("b", "a")


@pytest.mark.parametrize("name", WRITERS)
def test_samples_units_and_rate_come_back(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, X, 2048)
    samples, rate, blocks = read(path, RIG)
    np.testing.assert_allclose(samples, X[:, ::-1] / 9.80665, rtol=1e-5)
    assert (rate, gaps(blocks)) == (2048, [])


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(("csv", "lvm"))])
@pytest.mark.parametrize("kept", [0.0, 0.4])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    WRITERS[name](path, X, 2048)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DamagedRecording, match=name):
        read(path, RIG)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_wav_depths(tmp_path, subtype):
    soundfile.write(tmp_path / "x.wav", X / 8, 8000, subtype)
    rig = machine("a", columns=[2], settings={"full_scale": 8})
    scale = 1 if subtype.startswith("PCM") else 8
    np.testing.assert_allclose(read(tmp_path / "x.wav", rig)[0] * scale, X[:, 1:], atol=3e-4)


def test_our_wav_is_whole_after_every_write_and_opens_elsewhere(tmp_path):
    path = tmp_path / "x.wav"
    with WaveformWriter(path, ["a", "b"], ["g", ""], 51200 / 3, 1.7e9) as writer:
        writer.write(X[:100])
        writer.write(X[100:])
        samples, rate, blocks = read(path, machine("a", "b", columns=[5, 6]))
    assert (rate, blocks[0].time) == (51200 / 3, 1.7e9)
    np.testing.assert_array_equal(samples, X.astype(np.float32))
    with pytest.warns(wavfile.WavFileWarning):
        np.testing.assert_array_equal(wavfile.read(path)[1], samples)
    path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":9'))
    with pytest.raises(InputError, match="version"):
        read(path, RIG)


def test_our_telemetry_file_is_safe_in_a_spreadsheet(tmp_path):
    path = tmp_path / "x.csv"
    with TelemetryWriter(path, ["=oil", "air"], ["°F", ""]) as writer:
        writer.write([[212, np.nan], [32, 2]], [1.7e9, 1.7e9 + 1.5])
    assert ",'=oil [°F]," in path.read_text("utf-8")
    samples, _, blocks = read(path, machine("=oil", "air", unit="degC", kind="telemetry"))
    np.testing.assert_allclose(samples, [[100, np.nan], [0, 2]], atol=1e-9)
    assert blocks[0].times.tolist() == [1.7e9, 1.7e9 + 1.5]


@pytest.mark.parametrize("array", [X, X.T, np.asfortranarray(X), X.astype(">f4")])
def test_a_bare_matrix_is_read_along_its_longer_side(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    savemat(tmp_path / "x.mat", {"data": array.astype(float), "rate": 25.0})
    for name in ("x.npy", "x.mat"):
        samples, rate, _ = read(tmp_path / name, machine("a", "b", sample_rate=99))
        np.testing.assert_allclose(samples, X, rtol=1e-6)
        assert rate == 99


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(DamagedRecording, match="Python objects"):
        read(tmp_path / "x.npy", RIG)


def test_matlab_variables_are_picked_by_pattern_and_must_belong_together(tmp_path):
    path = tmp_path / "x.mat"
    channels = np.array([("force", X[:50, 1]), ("shake", X[:, 0])], [("Name", "O"), ("Data", "O")])
    savemat(path, {"X097_DE_time": X[:, 1], "run": {"Y": channels, "Fs": 500}})
    samples, rate, _ = read(path, machine("shake", "de", columns=[None, "*_DE_time"]))
    assert (samples.tolist(), rate) == (X.tolist(), 500)
    with pytest.raises(InputError, match="sampled together"):
        read(path, machine("shake", "force"))


def test_a_workbook_sheet_is_found_or_chosen(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Cover", 1])
    for title, sign in (("before", 1), ("after", -1)):
        sheet = book.create_sheet(title)
        sheet.append(["when", "a"])
        for minute in range(20):
            sheet.append([datetime(2026, 1, 2, 3, minute), sign * minute])
    book.save(tmp_path / "x.xlsx")
    samples, _, blocks = read(tmp_path / "x.xlsx", machine("a", kind="telemetry"))
    assert (samples[-1, 0], blocks[0].time) == (19, datetime(2026, 1, 2, 3, tzinfo=UTC).timestamp())
    chosen = machine("a", kind="telemetry", settings={"sheet": "after"})
    assert read(tmp_path / "x.xlsx", chosen)[0][-1, 0] == -19


@pytest.mark.parametrize(
    ("source", "target", "value", "expected"),
    [
        ("g", "m/s²", 1, 9.80665),
        ("mm/s^2", "G", 9806.65, 1),
        ("m·s⁻²", "m/sec2", 2, 2),
        ("in/s", "mm/s", 1, 25.4),
        ("µm", "mil", 25.4, 1),
        ("°F", "K", 32, 273.15),
        ("Hz", "1/min", 30, 1800),
        ("MW", "mW", 1, 1e9),
        ("widgets", "widgets", 3, 3),
    ],
)
def test_conversions(source, target, value, expected):
    scale, offset = conversion(source, target)
    assert value * scale + offset == pytest.approx(expected)


def test_a_folder_is_in_natural_order_without_its_stray_files(tmp_path):
    wanted = ["2004.02.12.10.32.39", "data5", "run2.CSV", "run10.csv"]
    for name in wanted:
        (tmp_path / name).write_text("1.5\t2\n" * 30)
    for name in (".DS_Store", "._run2.csv", "~$run.xlsx", "README.txt", "LICENSE", "rig.toml"):
        (tmp_path / name).write_text("Recorded on 3 rigs.\nAsk us for more.\n")
    (tmp_path / "faulty").mkdir()
    with pytest.raises(InputError, match="holds no recordings"):
        list_recordings([tmp_path / "faulty"])
    (tmp_path / "faulty/run1.csv").touch()
    assert [path.name for path in list_recordings([tmp_path])] == wanted


def test_a_folder_of_folders(tmp_path):
    for month in ("10", "9"):
        (tmp_path / month).mkdir()
        (tmp_path / month / "x.wav").touch()
    assert [path.parent.name for path in list_recordings([tmp_path])] == ["9", "10"]


def test_info_sums_a_folder_and_names_the_damaged_file(tmp_path):
    for number in range(3):
        WRITERS["x.wav"](tmp_path / f"{number}.wav", X, 2048)
    shown = json.loads(gearwarden("info", tmp_path, "--json").stdout)["channels"][1]
    assert [shown[key] for key in ("name", "unit", "samples", "sample_rate")] == [
        "b",
        "m/s^2",
        1800,
        2048,
    ]
    (tmp_path / "1.wav").write_bytes(b"junk")
    done = gearwarden("info", tmp_path, status=2)
    assert "1.wav: damaged" in done.stderr
    assert "1,200" in done.stdout


@pytest.mark.parametrize(
    ("name", "unused"), [("x.wav", "charset_normalizer"), ("x.csv", "soundfile")]
)
def test_a_format_imports_only_its_own_library(tmp_path, name, unused):
    WRITERS[name](tmp_path / name, X, 2048)
    code = (
        "import sys; from gearwarden.tools.cli import main; main(['info', sys.argv[1]]);"
        f"assert not {{'pandas', 'scipy.io', 'scipy.signal', 'pyarrow', '{unused}'}}"
        " & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / name], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("file", "column", "stated", "count", "rate", "first"),
    [
        ("formats/femto/comma.csv", None, None, 2560, 25600, 0.552),
        ("formats/femto/semicolon.csv", 6, 25600, 2560, 25600, -0.058),
        ("formats/ims/2004.02.12.10.32.39", 3, 20480, 20480, 20480, -0.132),
        ("formats/lvm/short.lvm", "Response*", None, 10, 25600, 1.204792),
        ("formats/lvm/long_single_header_multi_ch.lvm", "m_2", None, 16384, 1024, 0.24444),
        ("formats/mat/cwru-IR007_0.mat", "*_DE_time", 12000, 121265, 12000, -0.0830044),
        ("formats/mat/v73.mat", "data.arr_double", 1, 3, 1, 1.1),
        ("formats/mdf4/test_batch.mf4", "BNX*", None, 1051, 100, 0.013),
        ("formats/phyphox/tabs.csv", "Linear Acceleration y", None, 127, 99.5, -0.3120828),
        ("formats/tdms/raw1.tdms", "First Channel", None, 2000, 50000, -0.1840266),
        ("formats/uff/time-history-not-all-columns-filled.uff", "1x", None, 13, 20000, -3.81956),
        ("gearbox/h30hz0.csv", "a2", 12800, 88832, 12800, 0.516978),
        ("tables/motor-feeds.csv", "current", 1, 199, 1, 5.1),
        ("tables/tep/d00.dat", 2, 1, 500, 1, 3642.6),
        ("tables/tep/d00_te.dat", 2, 1, 960, 1, 3702.3),
    ],
)
def test_files_as_instruments_save_them(file, column, stated, count, rate, first):
    rig = machine("it", unit="", columns=[column], sample_rate=stated)
    samples, found, _ = read(shared(f"data/{file}"), rig)
    assert (len(samples), found) == (count, pytest.approx(rate, rel=2e-3))
    assert samples[0, 0] == pytest.approx(first, rel=1e-4)


def test_a_spectrum_is_not_a_recording():
    with pytest.raises(InputError, match="is a spectrum"):
        read(shared("data/formats/uff/sample_dataset58_psd.uff"), machine("a"))


def test_a_table_beside_a_series_is_no_part_of_it(tmp_path):
    for name in ("1.wav", "2.wav", "3.wav", "last.wav", "scores.csv"):
        (tmp_path / name).touch()
    assert [path.stem for path in list_recordings([tmp_path])] == ["1", "2", "3", "last"]


def test_our_own_files_ignore_where_other_files_keep_a_channel(tmp_path):
    with TelemetryWriter(tmp_path / "x.csv", ["oil"], ["g"]) as writer:
        writer.write([[1.234], [2.345]])
    settings = {"decimal": ",", "time_column": "Zeit"}
    rig = machine("oil", columns=[1], settings=settings, kind="telemetry")
    assert read(tmp_path / "x.csv", rig)[0].tolist() == [[1.234], [2.345]]


def test_a_stray_cell_far_away_is_refused_before_it_fills_the_memory(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save(tmp_path / "x.xlsx")
    with pytest.raises(InputError, match="reaches to cell ZZ100000"):
        read(tmp_path / "x.xlsx", RIG)
