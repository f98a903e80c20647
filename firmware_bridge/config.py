"""The `[monitor.source]` and `[[monitor.slow_source]]` tables of an agent file."""

from collections.abc import Callable
from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gearwarden.firmware_bridge.logins import FILE_KEYS, BrokerSettings, check_login, is_loopback

SOURCE_FILE_KEYS = (*FILE_KEYS, "server_cert_file")

Text = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
Unit = Annotated[str, Meta(max_length=40)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e12)]
Seconds = Annotated[float, Meta(ge=0.01, le=86_400)]
Baud = Annotated[int, Meta(ge=50, le=100_000_000)]
Index = Annotated[int, Meta(ge=0, le=255)]
# A name that the device gives, or a position counted from 1.
Column = Text | Annotated[int, Meta(ge=1, le=255)]
Channels = Annotated[tuple[Text, ...], Meta(max_length=64)]


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key is refused, never ignored."""


class SourceTable(Table, frozen=True, kw_only=True, tag_field="type"):
    # Seconds without a sample before a sensor alarm. The default follows the kind of stream.
    silence: Seconds | None = None
    channels: Channels = ()  # of a slow source: which of the machine's channels it gives


class SerialTable(SourceTable, frozen=True, kw_only=True):
    port: Text
    baud: Baud = 115_200
    columns: tuple[Column, ...] = ()  # where each of the machine's channels is in the stream


class SerialText(SerialTable, frozen=True, kw_only=True, tag="serial-text"):
    # value = printed number × scale + offset; one for all channels, or one each
    scale: Finite | tuple[Finite, ...] = 1.0
    offset: Finite | tuple[Finite, ...] = 0.0
    measure_rate: bool = True  # false takes the machine file's sample_rate on trust


class SerialBinary(SerialTable, frozen=True, kw_only=True, tag="serial-binary"):
    pass


class IepeTable(SourceTable, frozen=True, kw_only=True):
    sensitivity: Positive | tuple[Positive, ...]  # mV for one `unit`
    unit: Unit | tuple[Unit, ...] = "g"
    iepe: bool | tuple[bool, ...] = True
    settle: Annotated[float, Meta(ge=0, le=60)] = 3.0  # seconds dropped after power-on


class Mcc172(IepeTable, frozen=True, kw_only=True, tag="mcc172"):
    address: Annotated[int, Meta(ge=0, le=7)] = 0
    inputs: tuple[Literal[0, 1], ...] = ()  # by default 0, then 1


class NiDaqmx(IepeTable, frozen=True, kw_only=True, tag="nidaqmx"):
    inputs: Annotated[tuple[Text, ...], Meta(min_length=1)]  # such as "cDAQ1Mod1/ai0"
    current: Annotated[float, Meta(gt=0, le=20)] = 2.0  # mA of excitation
    volts: Annotated[float, Meta(gt=0, le=60)] = 5.0  # the input's range, either way


class Iio(SourceTable, frozen=True, kw_only=True, tag="iio"):
    device: Text  # as in its `name` file, or its `label`
    columns: tuple[Column, ...] = ()  # such as "accel_x"
    trigger: Text | None = None
    range: Annotated[float, Meta(gt=0, le=10_000)] | None = None  # g either way; else the widest
    measure_rate: bool = True
    sysfs: Text = "/sys/bus/iio/devices"
    dev: Text = "/dev"


class Spi(SourceTable, frozen=True, kw_only=True, tag="spi"):
    chip: Literal["iis3dwb", "adxl345"]
    device: Text = "/dev/spidev0.0"
    range: Literal[2, 4, 8, 16] = 16  # g either way
    columns: tuple[Column, ...] = ()  # "x", "y" or "z" for each channel
    clock_hz: Annotated[int, Meta(ge=100_000, le=10_000_000)] | None = None  # of the bus
    measure_rate: bool = True


class Audio(SourceTable, frozen=True, kw_only=True, tag="audio"):
    device: Text  # part of its name, as `doctor` lists it
    inputs: tuple[Index, ...] = ()  # by default 0, 1...
    # The `unit`s at digital full scale. A Digiducer 333D01 tells its own.
    full_scale: Positive | tuple[Positive, ...] | None = None
    unit: Unit | tuple[Unit, ...] = "g"


class Register(Table, frozen=True, kw_only=True):
    name: Text
    address: Annotated[int, Meta(ge=0, le=65_535)]  # counted from 0
    unit: Unit
    format: Literal["uint16", "int16", "uint32", "int32", "float32"] = "uint16"
    scale: Finite = 1.0
    offset: Finite = 0.0
    table: Literal["holding", "input"] = "holding"
    word_order: Literal["big", "little"] = "big"


class ModbusSensor(Table, frozen=True, kw_only=True):
    id: Index
    preset: Literal["qm30vt2", "wtvb01"] | None = None
    prefix: Unit = ""  # put before its registers' names, to tell like sensors apart
    registers: tuple[Register, ...] = field(default=(), name="register")


class ModbusTable(SourceTable, frozen=True, kw_only=True):
    sensors: Annotated[tuple[ModbusSensor, ...], Meta(min_length=1, max_length=64)] = field(
        name="sensor"
    )
    interval: Seconds = 1.0  # between rows
    timeout: Annotated[float, Meta(ge=0.01, le=5)] = 0.3  # for one reply


class ModbusRtu(ModbusTable, frozen=True, kw_only=True, tag="modbus-rtu"):
    port: Text
    baud: Baud = 19_200
    parity: Literal["N", "E", "O"] = "N"
    stop_bits: Literal[1, 2] = 1


class ModbusTcp(ModbusTable, frozen=True, kw_only=True, tag="modbus-tcp"):
    host: Text
    port: Annotated[int, Meta(ge=1, le=65_535)] = 502


class NamedValue(Table, frozen=True, kw_only=True):
    name: Text  # the machine's channel
    unit: Unit = ""  # by default the channel's own
    scale: Finite = 1.0  # value = number × scale + offset
    offset: Finite = 0.0


class MqttValue(NamedValue, frozen=True, kw_only=True):
    topic: Text | None = None  # by default the source's
    field: Text | None = None  # by default `name`; "motor.speed" is a field inside another


class Mqtt(BrokerSettings, frozen=True, kw_only=True, tag="mqtt", tag_field="type"):
    silence: Seconds | None = None  # these two as in SourceTable: a struct has only one base
    channels: Channels = ()
    topic: Text | None = None
    values: Annotated[tuple[MqttValue, ...], Meta(max_length=64)] = field(default=(), name="value")
    time_field: Text | None = None  # by default "time", "timestamp" or "ts", if there is one
    client_id: Text | None = None


class OpcUaNode(NamedValue, frozen=True, kw_only=True):
    id: Text  # such as "ns=2;s=Pump3.Speed"


class OpcUa(SourceTable, frozen=True, kw_only=True, tag="opcua"):
    url: Text
    nodes: Annotated[tuple[OpcUaNode, ...], Meta(min_length=1, max_length=64)] = field(name="node")
    interval: Seconds = 1.0  # between rows
    username: Text | None = None
    password_file: Text | None = None
    allow_unencrypted_password: bool = False
    # With these three, every message is signed and encrypted under `policy`.
    cert_file: Text | None = None
    key_file: Text | None = None
    server_cert_file: Text | None = None
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] | None = None

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if "@" in self.url:
            raise ValueError("url must not hold a user or password; use username and password_file")
        if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port:
            raise ValueError("url must look like opc.tcp://host:4840")
        files = (self.cert_file, self.key_file, self.server_cert_file)
        if (self.policy or any(files)) and not all(files):
            raise ValueError("encryption needs all of cert_file, key_file and server_cert_file")
        private = all(files) or is_loopback(parts.hostname) or self.allow_unencrypted_password
        remedy = "give cert_file, key_file and server_cert_file"
        check_login(self.username, self.password_file, private, remedy)


SlowSourceConfig = SerialText | SerialBinary | ModbusRtu | ModbusTcp | Mqtt | OpcUa
SourceConfig = SlowSourceConfig | Mcc172 | NiDaqmx | Iio | Spi | Audio

Config = TypeVar("Config", bound=SourceConfig)


def with_paths(source: Config, locate: Callable[[str], str]) -> Config:
    """The same source, with each port and file that it names passed through `locate`."""
    keys = ("device",) if isinstance(source, Spi) else ("port", *SOURCE_FILE_KEYS)
    paths = {key: path for key in keys if isinstance(path := getattr(source, key, None), str)}
    return replace(source, **{key: locate(path) for key, path in paths.items()})


def exclusive_device(source: SourceConfig) -> str | None:
    """The device file, if no other source can share it."""
    if isinstance(source, Spi):
        return source.device
    return source.port if isinstance(source, SerialTable) else None
