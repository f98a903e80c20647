"""Exports of oscilloscopes, printers' accelerometers and USB accelerometers."""

import struct

import numpy as np
import pytest
import soundfile

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.overview import describe_file
from support.recordings import gaps, machine, noise, read

X = noise(600) / 10
G = 9.80665


def rows(form, start=0.0, values=X):
    times = start + np.arange(len(values)) / 5000
    return [form.format(i=i, t=times[i], a=a, b=b) for i, (a, b) in enumerate(values)]


def beside(form, settings):
    padded = [*settings, *[",,"] * len(X)]
    return [row.replace("@", left) for left, row in zip(padded, rows(form), strict=False)]


SETTINGS = ["Record Length,6.0e+02,", "Sample Interval,2.0e-04,", ",,", "Vertical Units,V,"]
WITH_UNITS = ['"Record Length",600,"Points"', '"Sample Interval",2e-4,s', "Vertical Units,V,"]
SCOPES = {
    "increment": [
        "X,CH1,CH2,Start,Increment,",
        "Sequence,Volt,Volt,-6.0e-02,2.0e-04",
        *rows("{i},{a},{b},"),
    ],
    "increment, padded": [
        "X,CH1,CH2,Start,Increment",
        "Sequence,Volt,Volt,0,0.0002",
        *rows("{i},{a},{b},,"),
    ],
    "increment under a title": [
        *("Bench 3", "", "X,CH1,CH2,Start,Increment,", "Sequence,Volt,Volt,0,2e-4"),
        *rows("{i},{a},{b},"),
    ],
    "tInc": ["CH1(V),CH2(V),t0 = -0.06s,tInc = 2e-04,", *rows("{a},{b},,")],
    "settings beside": beside("@,{t:.9f},  {a},,@,{t:.9f},  {b},", SETTINGS),
    "settings with units beside": beside("@,{t:.9f},{a},,@,{t:.9f},{b}", WITH_UNITS),
    "settings above": [
        "Model,X",
        "Sample Interval,0.0002",
        "Vertical Units,V,V",
        "CH1,CH2",
        *rows("{a},{b}"),
    ],
    "settings by channel": [
        "Sample Interval,CH1:2.0E-04 CH2:2.0E-04",
        "Vertical Units,CH1:V CH2:V",
        "CH1,CH2",
        *rows("{a},{b}"),
    ],
    "rate in kSa/s": ["Sample Rate: 5.00 kSa/s", "CH1 (V),CH2 (V)", *rows("{a},{b}")],
    "a unit in the title, and times": ["Unit: V", "TIME,CH1,CH2", *rows("{t:.4f},{a},{b}")],
    "times in milliseconds": ["Time (s),CH1 (V),CH2 (V)", *rows("{t:.3f},{a},{b}")],
    "times of three digits": ["Time (s),CH1 (V),CH2 (V)", *rows("{t:.2e},{a},{b}")],
    "three digits about zero": ["Time (s),CH1 (V),CH2 (V)", *rows("{t:.2e},{a},{b}", -0.11)],
    "two digits and an interval": [
        "Sample Interval,2e-4",
        "Time (s),CH1 (V),CH2 (V)",
        *rows("{t:.1e},{a},{b}", -0.06),
    ],
    "times that barely move": [
        "Sample Interval,2e-4",
        "Time (s),CH1 (V),CH2 (V)",
        *rows("{t:.1f},{a},{b}", 20.02),
    ],
}


def saved(tmp_path, lines):
    path = tmp_path / "x.csv"
    path.write_text("\n".join(lines) + "\n", "utf-8", newline="\r\n")
    return path


@pytest.mark.parametrize("name", SCOPES)
def test_an_oscilloscopes_own_rate_and_unit_are_used(tmp_path, name):
    path = saved(tmp_path, SCOPES[name])
    samples, rate, blocks = read(path, machine("CH1", "CH2", unit="mV", sample_rate=1000))
    np.testing.assert_allclose(samples, 1000 * X)
    assert rate == 5000 and not gaps(blocks)
    shown = describe_file(path, RecordingSettings()).channels
    assert [(one.sample_rate, one.gaps) for one in shown] == [(5000, 0)] * 2


def test_columns_beside_settings_can_be_chosen_by_number(tmp_path):
    path = saved(tmp_path, beside("@,{t:.9f},  {a},", SETTINGS))
    rig = machine("a", unit="V", columns=[5], settings={"time_column": 4})
    samples, rate, _ = read(path, rig)
    assert rate == 5000 and (samples == X[:, :1]).all()


@pytest.mark.parametrize("mark", ["∞", "-∞", "Infinity", "9.9E+37", "OVER", "-1.#INF", "****"])
def test_a_value_over_range_is_missing(tmp_path, mark):
    lines = ["Time,A,B", "(s),(mV),(V)", "", *rows("{t:.4f},{a},{b}")]
    lines[303] = f"0.06,{X[300, 0]},{mark}"
    expected = X * [1e-3, 1]
    expected[300, 1] = np.nan
    np.testing.assert_allclose(
        read(saved(tmp_path, lines), machine("A", "B", unit="V"))[0], expected
    )


@pytest.mark.parametrize("title", ["Sample rate: approx. 5000", "dt = 0.2", "Sampled at 5 kHz"])
def test_a_rate_that_cannot_be_read_is_not_replaced(tmp_path, title):
    path = saved(tmp_path, [title, "a,b", *rows("{a},{b}")])
    with pytest.raises(InputError, match=f"states its rate as '{title}'"):
        read(path, machine("a", sample_rate=1200))
    assert read(path, machine("a", sample_rate=5000))[1] == 5000
    assert read(path, machine("a", sample_rate=1200, settings={"time_column": False}))[1] == 1200


def test_gravity_in_an_unstated_unit_is_refused(tmp_path):
    values = 1000 * G * (X + np.array([0, 1]))
    path = saved(tmp_path, ["#time,accel_x,accel_z", *rows("{t:.6f},{a},{b}", 512.25, values)])
    with pytest.raises(InputError, match=r"'accel_z' .* gravity in mm/s2, not in g"):
        read(path, machine("accel_x", "accel_z"))
    np.testing.assert_allclose(read(path, machine("accel_x", "accel_z", unit="mm/s2"))[0], values)


def test_a_usb_accelerometers_calibration_is_applied(tmp_path):
    path = tmp_path / "x.wav"
    soundfile.write(path, X * G * [33_000, 65_000] / 2**23, 8000, "PCM_24", format="WAV")
    plain = path.read_bytes()

    def calibrate(text):
        body = plain[8:] + b"CAL1" + struct.pack("<I", len(text)) + text
        path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)

    calibrate(b"333D01  000001    10000013300065000260101  \0")
    np.testing.assert_allclose(read(path, machine("a", "b"))[0], X, atol=1e-5)
    np.testing.assert_allclose(read(path, machine("b", columns=[2]))[0], X[:, 1:], atol=1e-5)
    calibrate(b"another form")
    with pytest.raises(InputError, match=r"CAL1.*full_scale"):
        read(path, machine("a"))
