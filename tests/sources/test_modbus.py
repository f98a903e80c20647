import struct
from contextlib import closing

import numpy as np
import pytest

from gearwarden.firmware_bridge.drivers import modbus
from gearwarden.firmware_bridge.drivers.modbus_bus import Bus
from gearwarden.firmware_bridge.source import SourceError
from support.broker import DEADLINE, wait_for
from support.rigs import ModbusServer, source_from

BANNER = [1000 + offset for offset in range(22)]
BANNER[3] = 65536 - 1250
REGISTERS = {
    1: {5200: BANNER},
    2: {5200: BANNER},
    0x50: {0x34: [63488, 0, 2048], 0x3A: [150, 0, 0], 0x40: [2500, 0, 42, 0, 0, 0, 495]},
    9: {0: [*struct.unpack(">HH", struct.pack(">f", 1.5))[::-1], 65535, 65534]},
}


@pytest.fixture(params=["tcp", "rtu"])
def server(request, tmp_path):
    server = ModbusServer(tmp_path, request.param, REGISTERS).plug()
    yield server
    server.unplug()


def connect(server, sensors, channels, timeout=5):
    table = server.table | {"interval": 0.01, "timeout": timeout, "sensor": sensors}
    source = source_from(table, list(channels), list(channels.values()), telemetry=True)
    source.open()
    return closing(source)


def row(source):
    return wait_for(source.read).samples[0]


def test_presets_and_own_registers(server):
    own = [
        {"name": "flow", "address": 0, "unit": "", "format": "float32", "word_order": "little"},
        {"name": "amps", "address": 2, "unit": "mA", "format": "int32", "table": "input"},
    ]
    sensors = [
        {"id": 1, "preset": "qm30vt2", "prefix": "de_"},
        {"id": 0x50, "preset": "wtvb01"},
        {"id": 9, "register": own},
    ]
    expected = {
        "de_x_velocity_rms": ("mm/s", 1.005),
        "de_temperature": ("°C", -12.5),
        "de_z_kurtosis": ("", 1.012),
        "de_z_high_frequency_rms": ("g", 1.020),
        "x_acceleration": ("m/s^2", -9.80665),
        "x_velocity": ("mm/s", 1.5),
        "temperature": ("degF", 77),
        "y_displacement": ("mm", 0.042),
        "z_frequency": ("Hz", 49.5),
        "flow": ("", 1.5),
        "amps": ("A", -0.002),
    }
    with connect(server, sensors, {name: unit for name, (unit, _) in expected.items()}) as source:
        np.testing.assert_allclose(row(source), [value for _, value in expected.values()])
    assert [request for request in server.asked if request[0] == 1] == [(1, 5203, 18)]


def test_a_dead_sensor_does_not_stall_the_other_and_comes_back(server, monkeypatch):
    real_read = Bus.read

    def read(bus, device, *request):
        """Only the dead sensor is given up on, however slow the server is."""
        bus._client.comm_params.timeout_connect = 0.05 if device in server.dead else DEADLINE
        handled = server.handled
        try:
            return real_read(bus, device, *request)
        finally:
            wait_for(lambda: server.handled > handled)

    monkeypatch.setattr(Bus, "read", read)
    monkeypatch.setattr(modbus, "DEAD_RETRY_SECONDS", 1e6)
    sensors = [{"id": id, "preset": "qm30vt2", "prefix": f"s{id}_"} for id in (1, 2)]
    server.dead = {1}
    with connect(server, sensors, {"s1_z_kurtosis": "", "s2_z_kurtosis": ""}) as source:
        for _ in range(20):
            np.testing.assert_allclose(row(source), [np.nan, 1.012])
        assert source.absent_part() == "sensor 1 does not answer"
        assert sum(request[0] == 1 for request in server.asked) == 2
        server.dead = set()
        monkeypatch.setattr(modbus, "DEAD_RETRY_SECONDS", 0)
        wait_for(lambda: np.isfinite(row(source)).all())
        assert not source.absent_part()


def test_machines_share_one_line(server):
    def machine(id, timeout=5):
        return connect(server, [{"id": id, "preset": "qm30vt2"}], {"x_frequency": "Hz"}, timeout)

    with machine(1) as first:
        with machine(2) as second:
            assert row(first) == row(second) == pytest.approx(100.9)
        assert row(first) == pytest.approx(100.9)
        with pytest.raises(SourceError, match="differ in `timeout`"):
            machine(2, timeout=1)


def test_a_wrong_address_is_explained(server):
    sensors = [{"id": 1, "register": [{"name": "t", "address": 45201, "unit": ""}]}]
    with connect(server, sensors, {"t": ""}) as source:
        assert source.read() is None
        assert source.hint() == "sensor 1 answers address 45201 with exception 2"


@pytest.mark.parametrize(("name", "words"), [("tmp", "there are: temp"), ("temperature", "prefix")])
def test_a_channel_must_name_one_register(name, words):
    sensors = [{"id": id, "preset": "qm30vt2"} for id in (1, 2)]
    with pytest.raises(SourceError, match=words):
        source_from({"type": "modbus-rtu", "port": "p", "sensor": sensors}, [name], telemetry=True)


@pytest.mark.parametrize("sensor", [1, 3])
@pytest.mark.parametrize("noise", ["echo", "zero", "zero echo zero", "junk"])
def test_a_reply_is_found_behind_an_echo_or_stray_bytes(tmp_path, noise, sensor):
    # A request for address 0x0300 has a right checksum when it is mistaken for a reply.
    server = ModbusServer(tmp_path, "rtu", {sensor: {0x0300: [1234]}})
    mute, heard = server.mute, []

    def add_noise(sending, packet):
        if not sending:
            heard.append(packet)
            return packet
        parts = {"echo": heard[-1], "zero": b"\0", "junk": bytes([sensor, 3, 2, 0xFF])}
        return b"".join(parts[word] for word in noise.split()) + mute(sending, packet) + b"\0"

    server.mute = add_noise
    server.plug()
    registers = [{"name": "t", "address": 0x0300, "unit": ""}]
    try:
        with connect(server, [{"id": sensor, "register": registers}], {"t": ""}) as source:
            assert [row(source)[0] for _ in range(5)] == [1234] * 5
        assert len(server.asked) == 5
    finally:
        server.unplug()
