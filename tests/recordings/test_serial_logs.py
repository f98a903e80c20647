"""What popular sensors' example sketches print, live and saved."""

import numpy as np
import pytest

from gearwarden.firmware_bridge.lines import LineDecoder
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.models.errors import InputError
from gearwarden.tools.recordings.stream import list_recordings
from support.recordings import gaps, machine, noise, read

G = 9.80665
X = (noise(40, 3) / 10 + [0, 0, 1]).round(4)
RIG = machine("x", "y", "z", sample_rate=200)
GYRO = "Gyro X: 0.01, Y: -0.02, Z: 0.00 rad/s\n"
FORMS = {
    "unit after values": "X: {X}  Y: {Y}  Z: {Z}  m/s^2 \n",
    "unit after bare values": "{X}, {Y}, {Z} m/s²\n",
    "unit after each": "x={X}m/s2 y={Y}m/s2 z={Z}m/s2\n",
    "unit in front": "Accel (m/s^2): {X}, {Y}, {Z}\n",
    "unit in each label": "x [m/s2]: {X} y [g]: {y} z [m/s2]: {Z}\n",
    "a temperature behind": "X: {X} Y: {Y} Z: {Z} m/s^2, T: 21.5 C\n",
    "three lines": "Accel X: {X}, Y: {Y}, Z: {Z} m/s^2\n" + GYRO + "Temp: 24.50 degC\n\n",
    "gyroscope first": GYRO + "Accel X: {X}, Y: {Y}, Z: {Z} m/s^2\n-----\n",
    "no units": "Gyro: 1, 2, 3\nAccel: {x}, {y}, {z}\n",
    "two sensors on a line": "Gyro X: 1 Y: 2 Z: 3 | Acc X: {x} Y: {y} Z: {z}\n",
    "a line for each axis": "X = {x}\nY = {y}\nZ = {z}\n",
    "under headings": "Accel:\n X = {x}\n Y = {y}\n Z = {z}\nGyro:\n X = 1\n Y = 2\n Z = 3\n",
    "hash counter": "#{i} @ {ms} ms: x {x} , y {y} , z {z}\n",
    "counter and colon": "{i}: x={x} y={y} z={z}\n",
    "other labels": "ax:{x},ay:{y},az:{z}\n",
    "raw and scaled": "X: 12 \tY: 3 \tZ: 999\t\tX: {X} \tY: {Y} \tZ: {Z} m/s^2 \n",
    "a word in front": "Temperature 24.5 deg C\nRaw x: {x} Raw y: {y} Raw z: {z}\n",
    "JSON": '{{"z": {z}, "x": {x}, "y": {y}}}\n',
}


def printed(form):
    return "".join(
        form.format(i=i + 1, ms=5 * i, x=x, y=y, z=z, X=x * G, Y=y * G, Z=z * G)
        for i, (x, y, z) in enumerate(X)
    ).replace("\n", "\r\n")


def live(text, columns=(), size=50):
    decoder, data = (
        LineDecoder(StreamInfo(200, ("x", "y", "z"), ("g",) * 3), columns),
        text.encode(),
    )
    blocks = [b for at in range(0, len(data), size) for b in decoder.feed(data[at : at + size])]
    samples = np.concatenate([np.empty((0, 3)), *(block.samples for block in blocks)])
    return samples, gaps(blocks), decoder.problem


def saved(tmp_path, text, rig=RIG):
    (tmp_path / "log.txt").write_bytes(text.encode())
    (path,) = list_recordings([tmp_path])
    samples, rate, blocks = read(path, rig)
    assert rate == 200
    return samples, gaps(blocks)


@pytest.mark.parametrize("name", FORMS)
def test_a_saved_log_reads_as_the_live_stream(tmp_path, name):
    text = printed(FORMS[name])
    for samples, found, *_ in (live(text), live(text, size=10**6), saved(tmp_path, text)):
        np.testing.assert_allclose(samples, X)
        assert not found


@pytest.mark.parametrize("name", [name for name in FORMS if name != "hash counter"])
def test_a_restart_is_a_gap(tmp_path, name):
    text = ("MPU6050 test\r\nRange: 8 G\r\n" + printed(FORMS[name])) * 2
    for samples, found, *_ in (live(text), saved(tmp_path, text)):
        np.testing.assert_allclose(samples, np.vstack([X, X]))
        assert found == [len(X)]


@pytest.mark.parametrize("name", ["three lines", "a line for each axis", "under headings"])
def test_joining_within_a_sample_never_mixes_samples_or_sensors(name):
    lines = printed(FORMS[name]).splitlines(keepends=True)
    for start in range(8):
        samples, found, _ = live("".join(lines[start:]))
        assert len(samples) >= len(X) - 4 and not found
        first = np.abs(X - samples[0]).sum(axis=1).argmin()
        np.testing.assert_allclose(samples, X[first : first + len(samples)])


def test_six_labels_ask_for_columns(tmp_path):
    text = printed("AccelX:{x},AccelY:{y},AccelZ:{z}, GyroX:0.01,GyroY:0.00,GyroZ:-0.02\n")
    samples, _, problem = live(text)
    assert not len(samples) and "'AccelX:" in problem and "set `columns`" in problem
    with pytest.raises(InputError, match=r"'AccelX'.*column ="):
        saved(tmp_path, text)
    columns = ["AccelX", "AccelY", "AccelZ"]
    np.testing.assert_allclose(live(text, columns)[0], X)
    rig = machine("x", "y", "z", columns=columns, sample_rate=200)
    np.testing.assert_allclose(saved(tmp_path, text, rig)[0], X)


def test_a_line_in_a_unit_of_another_kind_is_refused():
    samples, _, problem = live(GYRO * 5)
    assert not len(samples) and "rad/s" in problem


def test_comments_alone_are_shown():
    assert "'# x 1 y 2 z 3'" in live("# x 1 y 2 z 3\n" * 5)[2]
