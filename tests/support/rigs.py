"""A stand-in for each kind of sensor, all alike from outside, for the contract tests.

Sample n of channel c is n + c / 4 in the device's unit, g, so order and loss can be seen.
"""

import asyncio
import json
import os
import struct
import threading
import tty
from collections import namedtuple
from contextlib import suppress
from pathlib import Path
from unittest.mock import create_autospec

import msgspec
import numpy as np
import pytest

from gearwarden.firmware_bridge.config import SourceConfig
from gearwarden.firmware_bridge.factory import make_source
from gearwarden.firmware_bridge.frames import FrameEncoder, StreamDescription, WireChannel
from support.broker import DEADLINE, Broker, Subscriber, free_port

G = 9.80665
NAMES = ("x", "y")
STATED_RATE = 1000.0


def source_from(table, names=NAMES, unit="m/s^2", rate=STATED_RATE, telemetry=False):
    config = msgspec.convert(table, SourceConfig)
    units = [unit] * len(names) if isinstance(unit, str) else unit
    return make_source(config, names, units, rate, telemetry=telemetry)


class Pty:
    """A serial port under a fixed name, as /dev/serial/by-id gives."""

    def __init__(self, link):
        self.link = link
        self.master = self.slave = None

    def plug(self):
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.link.symlink_to(os.ttyname(self.slave))
        return self

    def unplug(self):
        if self.master is not None:
            self.link.unlink()
            os.close(self.master)
            os.close(self.slave)
        self.master = None

    def write(self, data):
        while data:
            data = data[os.write(self.master, data) :]


class Rig:
    rate = STATED_RATE  # what the source should report
    telemetry = False
    step = 1.0  # the g that one number stands for, where a sensor's range is narrow

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.count = 0
        self.plugged = False
        self.ready = np.empty((0, 2))
        self.overrun = False
        self.set_up()

    def set_up(self):
        pass

    def source(self):
        # A test's samples come when it sends them, not by a sensor's clock.
        timed = self.table["type"] in ("serial-text", "iio", "spi")
        table = {"measure_rate": False} | self.table if timed else self.table
        return source_from(table, telemetry=self.telemetry)

    def plug(self):
        self.plugged = True

    def unplug(self):
        self.plugged = False

    def send(self, count):
        rows = np.arange(self.count, self.count + count)[:, None] + [0, 0.25]
        self.count += count
        self.deliver(rows)

    def deliver(self, rows):
        self.ready = np.concatenate([self.ready, rows])

    def take(self, count=None):
        taken, self.ready = np.split(self.ready, [len(self.ready) if count is None else count])
        return taken

    def lose(self, count):
        self.count += count
        self.overrun = True


class TextRig(Rig):
    def set_up(self):
        self.pty = Pty(self.folder / "port")
        self.plug, self.unplug = self.pty.plug, self.pty.unplug
        self.table = {"type": "serial-text", "port": str(self.pty.link), "scale": G}

    def deliver(self, rows):
        self.pty.write("".join(f"{x},{y}\r\n" for x, y in rows).encode())

    def lose(self, count):
        self.count += count
        self.pty.write(b"17.\xff\x00 rst cause:2\r\n")


class FrameRig(TextRig):
    rate = 1024.0

    def set_up(self):
        super().set_up()
        self.table = {"type": "serial-binary", "port": str(self.pty.link)}

    def deliver(self, rows):
        channels = tuple(WireChannel(name, "g", 0.25) for name in ("y", "spare", "x"))
        encoder = FrameEncoder(StreamDescription(self.rate, channels, "int24"), frame_bytes=90)
        encoder.counter = int(rows[0, 0])
        self.pty.write(encoder.encode(rows[:, [1, 0, 0]]))

    def lose(self, count):
        self.count += count


class IioRig(Rig):
    """An ADXL355's files, with a FIFO for its character device. It is renumbered when replugged."""

    rate = 1010.0
    number = 0
    fifo = None

    def set_up(self):
        self.sysfs, self.dev = self.folder / "sys", self.folder / "dev"
        self.dev.mkdir()
        self.table = {"type": "iio", "device": "adxl355"}
        self.table |= {"sysfs": str(self.sysfs), "dev": str(self.dev)}

    def files(self):
        files = {
            "name": "adxl355",
            "in_accel_scale": G / 16,
            "in_accel_scale_available": f"{G / 16} {G / 8} {G / 4}",
            "in_accel_y_offset": 100,
            "in_accel_sampling_frequency": "4040.000000",
            "in_accel_sampling_frequency_available": "4040.000000 1010.000000 505.000000",
            "trigger/current_trigger": "",
            f"../trigger{self.number}/name": f"adxl355-dev{self.number}",
            "buffer0/enable": 0,
            "buffer0/length": 2,
            "buffer0/watermark": 1,
        }
        for index, name in enumerate(["accel_x", "accel_y", "accel_z", "timestamp"]):
            files[f"buffer0/in_{name}_index"] = index
            files[f"buffer0/in_{name}_en"] = int(name == "accel_z")
            files[f"buffer0/in_{name}_type"] = "le:s64/64>>0" if index == 3 else "be:s20/32>>4"
        return files

    def plug(self):
        self.number += 1
        self.device = self.sysfs / f"iio:device{self.number}"
        unseen = self.sysfs / "coming"  # a driver that is looking must find all the files or none
        for name, text in self.files().items():
            (unseen / name).parent.mkdir(parents=True, exist_ok=True)
            (unseen / name).write_text(f"{text}\n")
        os.mkfifo(self.dev / self.device.name)
        self.fifo = os.open(self.dev / self.device.name, os.O_RDWR)
        unseen.rename(self.device)

    def unplug(self):
        if self.fifo is not None:
            self.device.rename(self.folder / f"gone{self.number}")
            os.close(self.fifo)
        self.fifo = None

    def deliver(self, rows):
        for x, y in rows:
            # The low four bits are status flags, not signal.
            counts = struct.pack(">ii", int(4 * x) << 4 | 5, int(4 * y - 100) << 4 | 5)
            os.write(self.fifo, counts + struct.pack("<q", int(1e9 + x / self.rate * 1e9)))


class AdxlRig(Rig):
    """The driver's own process talks to a chip in fake_spidev, which takes samples from a pipe."""

    chip, rate, step = "adxl345", 800.0, 4 * 0.0039
    pipe = None

    def set_up(self):
        fake = str(Path(__file__).with_name("fake_spidev"))
        self.monkeypatch.setenv("PYTHONPATH", fake, prepend=os.pathsep)
        self.device = self.folder / "spidev0"
        self.table = {"type": "spi", "chip": self.chip, "device": str(self.device)}

    def plug(self, **setup):
        os.mkfifo(pipe := self.folder / "samples")
        self.pipe = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        draft = self.folder / "draft"
        draft.write_text(json.dumps({"chip": self.chip} | (setup or {"pipe": str(pipe)})))
        draft.rename(self.device)

    def unplug(self):
        if self.pipe is not None:
            self.device.unlink()
            (self.folder / "samples").unlink()
            os.close(self.pipe)
        self.pipe = None

    def deliver(self, rows):
        with suppress(BlockingIOError):
            os.write(self.pipe, np.column_stack([rows * self.step, np.ones(len(rows))]).tobytes())

    def lose(self, count):
        self.count += count
        self.deliver(np.full((1, 2), np.nan))

    def registers(self):
        saved = json.loads(self.device.with_suffix(".registers").read_text())
        return {int(address): value for address, value in saved.items()}


class IisRig(AdxlRig):
    chip, rate, step = "iis3dwb", 26_667.0, 4 * 0.488e-3


class MccRig(Rig):
    rate = 51200 / 51

    def set_up(self):
        daqhats = pytest.importorskip("daqhats")
        self.table = {"type": "mcc172", "sensitivity": [100, 10], "inputs": [1, 0], "settle": 0}
        self.error = daqhats.HatError(0, "Incorrect response.")
        self.scanning = False
        maker = create_autospec(daqhats.mcc172)
        self.board = board = maker.return_value
        clock = namedtuple("Clock", "clock_source sample_rate_per_channel synchronized")
        actual_rate = daqhats.mcc172.a_in_scan_actual_rate
        board.a_in_clock_config_read.side_effect = lambda: clock(
            0,
            actual_rate(board.a_in_clock_config_write.call_args.args[1]),
            board.a_in_clock_config_read.call_count % 2 == 0,
        )
        board.a_in_scan_start.side_effect = self.start
        board.a_in_scan_cleanup.side_effect = lambda: setattr(self, "scanning", False)
        board.a_in_scan_read_numpy.side_effect = self.read
        entry = namedtuple("HatInfo", "address")(0)
        lister = create_autospec(daqhats.hat_list, side_effect=lambda _: [entry] * self.plugged)
        self.monkeypatch.setattr(daqhats, "mcc172", maker)
        self.monkeypatch.setattr(daqhats, "hat_list", lister)

    def start(self, *_):
        assert not self.scanning, "a scan must be cleaned up before the next"
        self.scanning, self.overrun = True, False

    def read(self, count, timeout):
        if not self.plugged:
            raise self.error
        scan = namedtuple("Scan", "running hardware_overrun buffer_overrun triggered timeout data")
        data = np.empty(0) if self.overrun else self.take()[:, ::-1].ravel()
        return scan(not self.overrun, False, self.overrun, True, False, data)


class NiRig(Rig):
    rate = 51200 / 31

    def set_up(self):
        nidaqmx = pytest.importorskip("nidaqmx")
        from nidaqmx import stream_readers, task

        self.error = nidaqmx.DaqError
        self.table = {"type": "nidaqmx", "inputs": ["Mod1/ai0", "Mod1/ai1"], "sensitivity": 100}
        self.table |= {"settle": 0}
        maker = create_autospec(nidaqmx.Task)
        self.task = maker.return_value
        self.task.ai_channels = create_autospec(task.collections.AIChannelCollection, instance=True)
        self.task.timing = create_autospec(task.Timing, instance=True, spec_set=True)
        self.task.timing.samp_clk_rate = self.rate
        self.task.in_stream = create_autospec(task.InStream, instance=True, spec_set=True)
        type(self.task.in_stream).avail_samp_per_chan = property(lambda _: self.available())
        self.task.start.side_effect = self.start
        reader = create_autospec(stream_readers.AnalogMultiChannelReader)
        reader.return_value.read_many_sample.side_effect = self.read
        self.monkeypatch.setattr(nidaqmx, "Task", maker)
        self.monkeypatch.setattr(stream_readers, "AnalogMultiChannelReader", reader)

    def available(self):
        if not self.plugged:
            raise self.error("Device cannot be accessed.", -201003)
        return len(self.ready)

    def start(self):
        self.available()
        self.overrun = False

    def read(self, out, count, timeout):
        if self.overrun:
            raise self.error("Not able to keep up with the hardware acquisition.", -200279)
        assert out.shape == (2, count) and out.dtype == np.float64 and out.flags.c_contiguous
        out[:] = self.take(count).T
        return count


class AudioRig(Rig):
    rate = 1001.0
    name = "333D01 11234563355465536240131: USB Audio (hw:1,0)"

    def set_up(self):
        sounddevice = pytest.importorskip("sounddevice")
        self.error = sounddevice.PortAudioError
        self.table = {"type": "audio", "device": "333D01"}
        self.devices = []
        self.maker = create_autospec(sounddevice.InputStream)
        stream = self.maker.return_value
        stream.samplerate = self.rate
        stream.read.side_effect = self.read
        type(stream).read_available = property(lambda _: self.available())
        self.monkeypatch.setattr(sounddevice, "InputStream", self.maker)
        for function, effect in [
            ("_terminate", None),
            ("_initialize", self.scan),
            ("query_devices", lambda: self.devices),
        ]:
            fake = create_autospec(getattr(sounddevice, function), side_effect=effect)
            self.monkeypatch.setattr(sounddevice, function, fake)

    def scan(self):
        names = ["default", *[self.name] * self.plugged]
        self.devices = [
            {"name": name, "index": index, "max_input_channels": 2}
            for index, name in enumerate(names)
        ]

    def available(self):
        if not self.plugged:
            raise self.error("Unanticipated host error")
        return len(self.ready)

    def read(self, count):
        overflowed, self.overrun = self.overrun, False
        return (self.take(count) * G * [33554, 65536] / 2**23).astype(np.float32), overflowed


class ModbusServer:
    """pymodbus's own server, on loopback or on one end of a null-modem pair of ptys."""

    def __init__(self, folder, kind, registers):
        self.kind, self.registers = kind, registers  # {id: {address: [words]}}
        self.asked = []
        self.handled = 0
        self.dead = set()
        self.loop = None
        self.ends = [Pty(folder / "client"), Pty(folder / "server")]
        if kind == "tcp":
            self.port = free_port()
            self.table = {"type": "modbus-tcp", "host": "127.0.0.1", "port": self.port}
        else:
            self.table = {"type": "modbus-rtu", "port": str(self.ends[0].link), "baud": 115_200}

    def plug(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        asyncio.run_coroutine_threadsafe(self.start(), self.loop).result(DEADLINE)
        return self

    async def start(self):
        from pymodbus.server import ModbusSerialServer, ModbusTcpServer
        from pymodbus.simulator import DataType, SimData, SimDevice

        devices = [
            SimDevice(
                id,
                [
                    SimData(at, values=words, datatype=DataType.REGISTERS)
                    for at, words in runs.items()
                ],
            )
            for id, runs in self.registers.items()
        ]
        options = {"trace_pdu": self.note, "trace_packet": self.mute}
        if self.kind == "tcp":
            self.server = ModbusTcpServer(devices, address=("127.0.0.1", self.port), **options)
        else:
            one, other = (end.plug() for end in self.ends)
            for a, b in [(one, other), (other, one)]:
                self.loop.add_reader(a.master, lambda a=a, b=b: b.write(os.read(a.master, 999)))
            self.server = ModbusSerialServer(devices, port=str(other.link), **options)
        await self.server.serve_forever(background=True)

    def note(self, sending, pdu):
        if not sending:
            self.asked.append((pdu.dev_id, pdu.address, pdu.count))
        return pdu

    def mute(self, sending, packet):
        muted = sending and self.asked[-1][0] in self.dead
        self.handled += sending
        return b"" if muted else packet

    def unplug(self):
        if not self.loop:
            return
        with suppress(OSError):
            asyncio.run_coroutine_threadsafe(self.server.shutdown(), self.loop).result(DEADLINE)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        self.loop = None
        for end in self.ends:
            end.unplug()


class ModbusTcpRig(Rig):
    kind = "tcp"
    rate = None
    telemetry = True

    def set_up(self):
        pytest.importorskip("pymodbus")
        server = ModbusServer(self.folder, self.kind, {1: {10: [28, 29]}})
        self.plug, self.unplug = server.plug, server.unplug
        registers = [
            {"name": name, "address": 10 + i, "unit": "g", "scale": 0.25}
            for i, name in enumerate(NAMES)
        ]
        self.table = server.table | {"interval": 0.01, "timeout": 5}
        self.table["sensor"] = [{"id": 1, "register": registers}]


class ModbusRtuRig(ModbusTcpRig):
    kind = "rtu"


class MqttRig(Rig):
    rate = None
    telemetry = True
    publisher = None

    def set_up(self):
        self.broker = Broker(self.folder / "broker")
        values = [{"name": name, "unit": "g"} for name in NAMES]
        self.table = {"type": "mqtt", "url": self.broker.url, "topic": "plant/p", "value": values}

    def plug(self):
        self.broker.start()
        self.publisher = Subscriber(self.broker.settings(), "nothing").__enter__()

    def unplug(self):
        if self.publisher:
            self.publisher.__exit__()
            self.broker.stop()
        self.publisher = None

    def deliver(self, rows):
        for _ in rows:
            self.publish({"y": 7.25, "battery": 90, "x": 7})

    def publish(self, message, topic="plant/p", retain=False):
        self.publisher.publish(topic, json.dumps(message), retain)


class OpcUaRig(Rig):
    """asyncua's own server, on loopback. `prepare` may set its security before it starts."""

    rate = None
    telemetry = True
    loop = None

    def set_up(self):
        pytest.importorskip("asyncua")
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self.values = {"x": 7.0, "y": 7.25}
        nodes = [{"name": name, "id": f"ns=2;s={name}", "unit": "g"} for name in NAMES]
        self.table = {"type": "opcua", "url": self.url, "node": nodes, "interval": 0.05}

    async def prepare(self, server):
        from asyncua import ua

        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])

    def plug(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.call(self.start())

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(DEADLINE)

    async def start(self):
        from asyncua import Server

        self.server = server = Server()
        await server.init()
        server.set_endpoint(self.url)
        await self.prepare(server)
        await server.register_namespace("urn:plant")
        for name, value in self.values.items():
            await server.nodes.objects.add_variable(f"ns=2;s={name}", name, value)
        await server.start()

    def write(self, name, value, status="Good"):
        from asyncua import ua

        data = ua.DataValue(ua.Variant(value), ua.StatusCode(getattr(ua.StatusCodes, status)))
        self.call(self.server.write_attribute_value(ua.NodeId(name, 2), data))

    def unplug(self):
        if not self.loop:
            return
        self.call(self.server.stop())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        self.loop = None


WAVEFORM_RIGS = [TextRig, FrameRig, IioRig, AdxlRig, IisRig, MccRig, NiRig, AudioRig]
RIGS = [*WAVEFORM_RIGS, ModbusTcpRig, ModbusRtuRig, MqttRig, OpcUaRig]
