from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile

from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.tools.recordings import text, wav
from gearwarden.tools.recordings.dates import time_in_name
from support.recordings import gaps, machine, noise, read

START = datetime(2026, 3, 25, 14, 30, 5, tzinfo=UTC)
N = 20_000
SECONDS = np.arange(N) / 12800


def write(folder, stamps, header="time", name="x.csv"):
    path = folder / name
    values = noise(len(stamps), 1)[:, 0]
    path.write_text(
        f"{header},a\n" + "".join(f"{t},{v}\n" for t, v in zip(stamps, values, strict=True))
    )
    return path


def moments(seconds, form):
    return [(START + timedelta(seconds=float(s))).strftime(form) for s in seconds]


STAMPS = {
    "seconds": ("time", lambda t: t),
    "six decimals": ("Time (s)", lambda t: t.round(6)),
    "coarser than a sample": ("t", lambda t: t.round(4)),
    "whole milliseconds": ("time_ms", lambda t: (t * 1e3).astype(int)),
    "six digits in all": ("time", lambda t: [f"{s + 99.5:.6g}" for s in t]),
    "Arduino": ("micros", lambda t: (t * 1e6 // 4 * 4).astype(int)),
    "Unix seconds": ("timestamp", lambda t: t + START.timestamp()),
    "Unix nanoseconds": ("timestamp", lambda t: ((t + START.timestamp()) * 1e9).astype(int)),
    "ISO": ("when", lambda t: moments(t, "%Y-%m-%dT%H:%M:%S.%fZ")),
    "time of day": ("clock", lambda t: moments(t, "%H:%M:%S.%f")),
    "jitter": ("time", lambda t: t + np.random.default_rng(1).normal(0, 1e-5, len(t))),
}


@pytest.mark.parametrize("name", STAMPS)
@pytest.mark.parametrize("block", [1 << 22, 100_000])
def test_rate_and_gaps_come_from_the_time_column(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    header, stamp = STAMPS[name]
    seconds = SECONDS + 0.01 * (np.arange(N) >= 7000) + 60 * (np.arange(N) >= 15000)
    _, rate, blocks = read(write(tmp_path, stamp(seconds), header), machine("a"))
    assert rate == pytest.approx(12800, rel=1e-3)
    assert gaps(blocks) == [7000, 15000]
    if name.startswith(("Unix", "ISO")):
        after_gap = [block for block in blocks if block.gap][-1]
        assert after_gap.time == pytest.approx(START.timestamp() + seconds[15000], abs=1e-4)


def test_one_lost_sample_is_a_gap_even_between_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50_000)
    edge = len(read(write(tmp_path, SECONDS.round(7)), machine("a"))[2][0].samples)
    assert gaps(read(write(tmp_path, np.delete(SECONDS, edge).round(7)), machine("a"))[2]) == [edge]


def test_stamps_on_arrival_in_bursts_are_no_gaps(tmp_path):
    index = np.arange(N)
    path = write(tmp_path, index // 256 * 256 / 12800 + index % 256 * 1e-5)
    _, rate, blocks = read(path, machine("a", sample_rate=12800))
    assert (rate, gaps(blocks)) == (12800, [])


def test_a_time_unit_is_never_guessed(tmp_path):
    path = write(tmp_path, SECONDS * 1e3)
    with pytest.raises(InputError, match="has no unit"):
        read(path, machine("a"))
    assert read(path, machine("a", sample_rate=12800))[1] == 12800
    assert read(path, machine("a", settings={"time_unit": "ms"}))[1] == 12800


def test_the_files_own_rate_wins_and_the_user_is_told(tmp_path, caplog):
    assert read(write(tmp_path, SECONDS), machine("a", sample_rate=9999))[1] == 12800
    assert "12,800 Hz is used, not the machine file's 9,999 Hz" in caplog.text
    untrusted = machine("a", sample_rate=9999, settings={"time_column": False})
    assert read(write(tmp_path, SECONDS), untrusted)[1] == 9999


@pytest.mark.parametrize(
    ("stamps", "header", "message"),
    [
        (SECONDS, "b", "no sample rate"),
        (SECONDS[::-1], "time", "runs backwards"),
        (np.zeros(100), "time", "too coarse"),
        (np.r_[SECONDS, SECONDS[-1] + SECONDS[1:] * 2], "time", "rate .* changes"),
        (np.r_[SECONDS, SECONDS[-1] + SECONDS[1:5000] * 1.3], "time", "rate .* changes"),
    ],
)
def test_unusable_time_is_refused(tmp_path, stamps, header, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, stamps, header), machine("a"))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("when", "%Y-%m-%d %H:%M:%S"),
        ("when", "%d.%m.%Y %H:%M:%S"),
        ("when", "%d/%m/%y %H:%M:%S"),
        ("when", "%m/%d/%Y %I:%M:%S %p"),
        ("when", "%d %b %Y %H:%M:%S"),
        ("when", "%Y-%m-%dT%H:%M:%S+00:00"),
        ("Date,Time", "%Y/%m/%d,%H:%M:%S"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_telemetry_rows_keep_their_times(tmp_path, header, form, order):
    seconds = np.r_[0:600:60, 660:1200:60, 86_400:87_000:60]
    path = write(tmp_path, moments(seconds, form)[::order], header)
    samples, rate, blocks = read(path, machine("a", kind="telemetry"))
    assert (rate, gaps(blocks)) == (None, [19])
    assert (
        np.concatenate([c.times for c in blocks]).tolist() == (START.timestamp() + seconds).tolist()
    )
    np.testing.assert_array_equal(samples, noise(len(seconds), 1)[::order])


def test_milliseconds_after_a_colon_need_no_padding(tmp_path):
    path = write(tmp_path, [f"2026-3-25 14:30:05:{count}" for count in (0, 40, 80, 120)])
    times = read(path, machine("a", kind="telemetry"))[2][0].times
    assert times - START.timestamp() == pytest.approx([0, 0.04, 0.08, 0.12], abs=1e-6)


def test_a_zone_is_honoured(tmp_path):
    path = write(tmp_path, ["2026-03-25T16:30:05+02:00", "2026-03-25T09:31:05-0500"])
    times = read(path, machine("a", kind="telemetry"))[2][0].times
    assert times.tolist() == [START.timestamp(), START.timestamp() + 60]


@pytest.mark.parametrize("later", ["01/02/2026 08:01", "01/03/2026 08:00", "02/02/2026 08:00"])
def test_dates_that_read_both_ways_are_refused_until_told(tmp_path, later):
    path = write(tmp_path, ["01/02/2026 08:00", later])
    with pytest.raises(InputError, match=r"'01/02/2026 08:00'.*set day_first"):
        read(path, machine("a", kind="telemetry"))
    told = read(path, machine("a", kind="telemetry", settings={"day_first": True}))[2]
    assert told[0].time == datetime(2026, 2, 1, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "header", "stamps"),
    [
        ("x.csv", "time", ["01/02/2026 23:59", "02/02/2026 00:00"]),
        ("x.csv", "time", ["02/01/2026 23:59", "02/02/2026 00:00"]),
        ("x.csv", "day,time", ["01/02/2026,23:59", "02/02/2026,00:00"]),
        ("2026-02-01.csv", "time", ["01/02/2026 23:59", "01/02/2026 23:59:30"]),
        ("x.csv", "timestamp", [f"{46055 + minute / 1440:.9f}" for minute in range(-1, 9)]),
    ],
)
def test_a_date_is_read_where_the_file_settles_it(tmp_path, name, header, stamps):
    path = write(tmp_path, stamps, header).rename(tmp_path / name)
    start = read(path, machine("a", kind="telemetry"))[2][0].time
    assert start == datetime(2026, 2, 1, 23, 59, tzinfo=UTC).timestamp()


def test_a_channel_named_t_is_not_the_time(tmp_path):
    path = write(tmp_path, [60, 61, 59, 90], "T")
    samples, _, blocks = read(path, machine("T", kind="telemetry"))
    assert (samples[:, 0].tolist(), len(blocks)) == ([60, 61, 59, 90], 1)


@pytest.mark.parametrize(
    "name",
    [
        "20260325-143005.wav",
        "pump3_2026-03-25T14_30_05.csv",
        "2026.03.25.14.30.05",
        "20260325T143005Z_2.wav",
        "20260325143005000.mat",
        "2026-03-25 16.30.05+0200.wav",
        f"dev7_{START.timestamp():.0f}.csv",
    ],
)
def test_time_in_a_name(name):
    assert time_in_name(Path(name)) == START.timestamp()


@pytest.mark.parametrize("name", ["acc_00001.csv", "h30hz30.csv", "20261399.wav", "1797_12000.mat"])
def test_other_numbers_in_a_name_are_no_time(name):
    assert time_in_name(Path(name)) is None


@pytest.mark.parametrize("own", [48_000, 25_600, 13_000, 12_500])
def test_resampling_keeps_tones_removes_aliases_and_adds_no_knock(tmp_path, monkeypatch, own):
    monkeypatch.setattr(wav, "BLOCK_VALUES", 7001)
    t = np.arange(2 * own) / own
    above_the_band = np.sin(2 * np.pi * 9000 * t) * np.hanning(len(t)) * (own > 20_000)
    path = tmp_path / "20260325-143005.wav"
    soundfile.write(path, 500 + np.cos(2 * np.pi * 1000 * t) + above_the_band, own, "DOUBLE")
    samples, rate, blocks = read(path, machine("a"), 12_800)
    assert (rate, len(samples), blocks[0].time) == (12_800, 25_600, START.timestamp())
    assert np.abs(samples - 500).max() < 1.1
    amplitudes = np.abs(np.fft.rfft((samples[:, 0] - 500) * np.hanning(25_601)[:-1])) / 6400
    assert amplitudes[2000] == pytest.approx(1, rel=1e-3)
    assert np.delete(amplitudes, [0, 1, 1999, 2000, 2001]).max() < 1e-4


def test_resampling_keeps_gaps(tmp_path):
    path = write(tmp_path, SECONDS + (np.arange(N) >= 8000))
    samples, _, blocks = read(path, machine("a"), 6400)
    assert (len(samples), gaps(blocks)) == (N // 2, [4000])


def test_a_slower_recording_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"12,800 Hz, but 25,600 Hz is needed"):
        read(write(tmp_path, SECONDS), machine("a"), 25_600)


def test_unix_time_in_telemetry_with_no_header_is_no_channel(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("".join(f"{1_700_000_000 + 60 * i},{i % 3}\n" for i in range(20)))
    samples, _, blocks = read(path, machine("a", kind="telemetry"))
    assert (samples[:4, 0].tolist(), blocks[0].times[1]) == ([0, 1, 2, 0], 1_700_000_060)


def test_stamps_in_whole_seconds_confirm_a_rate_but_do_not_invent_one(tmp_path):
    path = write(tmp_path, moments(np.arange(7000) / 1000 + 0.3, "%Y-%m-%d %H:%M:%S"))
    _, rate, blocks = read(path, machine("a", sample_rate=1000))
    assert (rate, gaps(blocks)) == (1000, [])
    with pytest.raises(InputError, match="too coarse"):
        read(path, machine("a"), 1250)


@pytest.mark.parametrize("rate", [980, 3000])
def test_a_speed_keeps_its_steps_when_resampled(tmp_path, monkeypatch, rate):
    monkeypatch.setattr(wav, "BLOCK_VALUES", 1000)
    speeds = np.repeat([0, 1480, np.nan, 0], rate)
    values = np.column_stack([noise(len(speeds))[:, 0], speeds])
    soundfile.write(tmp_path / "x.wav", values, rate, "FLOAT")
    rig = Machine("rig", (Channel("a", "g"), Channel("n", "rpm", "speed")))
    samples = read(tmp_path / "x.wav", rig, 1000)[0]
    np.testing.assert_array_equal(samples[:, 1], np.repeat([0, 1480, np.nan, 0], 1000))
    assert np.isfinite(samples[:, 0]).all()
