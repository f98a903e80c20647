"""What is particular to each DAQ driver, and settings that must be refused."""

import os
import struct
import subprocess
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from gearwarden.firmware_bridge.drivers import serial_stream
from gearwarden.firmware_bridge.drivers.serial_port import SerialPort
from gearwarden.firmware_bridge.source import SourceError
from support import ROOT, program
from support.broker import wait_for
from support.rigs import AudioRig, G, IioRig, MccRig, NiRig, TextRig, source_from


def test_mcc172_is_powered_and_calibrated_and_left_to_settle(make_rig):
    rig = make_rig(MccRig)
    rig.table |= {"settle": 0.1, "iepe": [True, False]}
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.send(150)
        assert source.read().samples[0, 0] / G == pytest.approx(100)
    assert [call.args for call in rig.board.iepe_config_write.mock_calls] == [(1, 1), (0, 0)]
    written = rig.board.a_in_sensitivity_write.mock_calls
    assert [call.args for call in written] == [(1, 100), (0, 10)]
    assert not rig.scanning


def test_ni_is_told_everything_that_it_would_default_wrongly(make_rig):
    rig = make_rig(NiRig)
    rig.table |= {"iepe": [True, False]}
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.deliver(np.array([[2.0, 0.5]]))
        np.testing.assert_allclose(source.read().samples / G, [[2.0, 5.0]])
    rig.task.ai_channels.add_ai_accel_chan.assert_called_once_with(
        "Mod1/ai0", sensitivity=100, min_val=-50, max_val=50, current_excit_val=0.002
    )
    assert rig.task.timing.cfg_samp_clk_timing.call_args.kwargs["sample_mode"].name == "CONTINUOUS"
    rig.task.close.assert_called_once()


def test_a_sound_card_with_no_calibration_is_not_guessed_at(make_rig):
    rig = make_rig(AudioRig)
    rig.name = "333D01: USB Audio (hw:1,0)"
    rig.plug()
    with closing(rig.source()) as source, pytest.raises(SourceError, match="full_scale"):
        source.open()
    rig.table |= {"full_scale": [2**23 / 33554, 2**23 / 65536], "unit": "m/s^2"}
    with closing(rig.source()) as source:
        source.open()
        rig.send(2)
        np.testing.assert_allclose(source.read().samples[1] / G, [1, 1.25], rtol=1e-6)


def test_iio_enables_only_what_is_read_and_its_own_trigger(make_rig):
    rig = make_rig(IioRig)
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        enabled = {f.name for f in rig.device.glob("buffer0/*_en") if f.read_text() == "1"}
        assert enabled == {"in_accel_x_en", "in_accel_y_en", "in_timestamp_en"}
        assert (rig.device / "trigger/current_trigger").read_text() == "adxl355-dev1"
        assert (rig.device / "buffer0/enable").read_text() == "1"
    assert (rig.device / "buffer0/enable").read_text() == "0"


class OldIioRig(IioRig):
    """The older file layout, and 16-bit axes that need padding before the timestamp."""

    def files(self):
        files = {}
        for name, text in super().files().items():
            name = name.replace("buffer0/in_", "scan_elements/in_").replace("buffer0", "buffer")
            files[name] = "le:s13/16>>0" if text == "be:s20/32>>4" else text
        return files


def test_iio_reads_the_older_layout_with_padding_and_sign(make_rig):
    rig = make_rig(OldIioRig)
    rig.plug()
    with closing(source_from(rig.table | {"measure_rate": False}, ("a", "b", "c"), "g")) as source:
        source.open()
        record = struct.pack("<3H2xq", 0x1FFC, 8, 0xE00C, 10**9)
        os.write(rig.fifo, record + record[:5])
        np.testing.assert_allclose(source.read().samples, [[-1, 27, 3]])
        os.write(rig.fifo, record[5:])
        np.testing.assert_allclose(source.read().samples, [[-1, 27, 3]])


def test_a_port_has_one_reader(make_rig):
    rig = make_rig(TextRig)
    rig.plug()
    with closing(rig.source()) as first, closing(rig.source()) as second:
        first.open()
        with pytest.raises(SourceError, match="in use"):
            second.open()


def test_a_line_that_was_under_way_at_opening_is_dropped(make_rig, monkeypatch):
    monkeypatch.setattr(SerialPort, "is_quiet", lambda _: False)
    rig = make_rig(TextRig)
    rig.plug()
    with closing(rig.source()) as source:
        source.open()
        rig.pty.write(b"34,5\n1234,6\n")
        np.testing.assert_allclose(wait_for(source.read).samples / G, [[1234, 6]])


@pytest.mark.parametrize(
    ("bytes_a_second", "blamed"), [(11_500, True), (3000, False), (90_000, False)]
)
def test_the_baud_rate_is_blamed_only_when_the_line_is_full(monkeypatch, bytes_a_second, blamed):
    source = source_from(
        {"type": "serial-text", "port": "p", "baud": 115_200, "measure_rate": False}
    )
    monkeypatch.setattr(serial_stream, "time", SimpleNamespace(monotonic=count(1).__next__))
    monkeypatch.setattr(SerialPort, "read", lambda *_: b"1.5,2.125\n" * (bytes_a_second // 10))
    for _ in range(5):
        assert source.read()
    assert ("115,200 baud is too low" in source.hint()) == blamed


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ({"type": "serial-text", "port": "p"}, {"rate": None}, "set sample_rate"),
        ({"type": "serial-text", "port": "p", "scale": [1]}, {}, "1 values for 2"),
        ({"type": "serial-binary", "port": "p", "columns": [1, 2, 3]}, {}, "3 values for 2"),
        ({"type": "mcc172", "sensitivity": 100}, {"names": "abc"}, "has 2 inputs"),
        ({"type": "mcc172", "sensitivity": 100, "inputs": [1, 1]}, {}, "twice"),
        ({"type": "mcc172", "sensitivity": 100}, {"unit": "mm/s"}, "cannot be converted"),
        ({"type": "iio", "device": "d"}, {"telemetry": True}, "not telemetry"),
        ({"type": "modbus-rtu", "port": "p", "sensor": [{"id": 1}]}, {}, "no waveforms"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(table, options, words):
    with pytest.raises(SourceError, match=words) as refusal:
        source_from(table, **options)
    assert not refusal.value.retry


def test_a_misspelt_key_is_refused():
    with pytest.raises(msgspec.ValidationError, match="baudrate"):
        source_from({"type": "serial-text", "port": "p", "baudrate": 9600})


@pytest.mark.parametrize(("keys", "scale"), [({}, 0.004785), ({"range": 4}, 0.001196)])
def test_iio_gets_its_range_and_room_in_its_fifo(make_rig, keys, scale):
    rig = make_rig(IioRig)
    rig.plug()
    (rig.device / "in_accel_scale_available").write_text("0.000598 0.001196 0.002392 0.004785\n")
    for axis in "xy":
        (rig.device / f"buffer0/in_accel_{axis}_type").write_text("be:s16/16>>0\n")
    with closing(source_from(rig.table | keys, rate=4000)) as source:
        source.open()
        np.testing.assert_allclose(source.full_scale / G, keys.get("range", 16), rtol=0.01)
    assert float((rig.device / "in_accel_scale").read_text()) == scale
    assert (rig.device / "buffer0/watermark").read_text() == "16"
    with (
        closing(source_from(rig.table | {"range": 5})) as source,
        pytest.raises(SourceError, match=r"can be 2, 4, 7\.99, 16, not 5"),
    ):
        source.open()


def test_an_mcc_lock_file_that_cannot_be_opened_is_explained(make_rig, monkeypatch, tmp_path):
    from gearwarden.firmware_bridge.drivers import mcc172

    rig = make_rig(MccRig)
    rig.plug()
    monkeypatch.setattr(mcc172, "LOCK_FILE", tmp_path)  # a folder, which not even root can write
    with closing(rig.source()) as source, pytest.raises(SourceError, match="chown root"):
        source.open()


@pytest.mark.skipif(os.geteuid() != 0, reason="systemd-tmpfiles sets the owners of its files")
def test_the_mcc_lock_file_becomes_roots_even_if_a_user_made_it(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    (lock := tmp_path / "tmp/.mcc_spi_lockfile").touch()
    os.chown(lock, 1000, 1000)
    rules = ROOT / "systemd/gearwarden.tmpfiles"
    subprocess.run(
        [program("systemd-tmpfiles"), "--create", f"--root={tmp_path}", rules], check=True
    )
    assert (lock.stat().st_uid, lock.stat().st_mode & 0o777) == (0, 0o666)
