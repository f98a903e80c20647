"""The `[monitor.source]` table of an agent file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Text = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
Unit = Annotated[str, Meta(max_length=40)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e12)]
Seconds = Annotated[float, Meta(ge=0.01, le=86_400)]
Baud = Annotated[int, Meta(ge=50, le=100_000_000)]
Index = Annotated[int, Meta(ge=0, le=255)]
# A name that the device gives, or a position counted from 1.
Column = Text | Annotated[int, Meta(ge=1, le=255)]


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key is refused, never ignored."""


class SourceTable(Table, frozen=True, kw_only=True, tag_field="type"):
    # Seconds without a sample before a sensor alarm. The default follows the kind of stream.
    silence: Seconds | None = None


class SerialTable(SourceTable, frozen=True, kw_only=True):
    port: Text
    baud: Baud = 115_200
    columns: tuple[Column, ...] = ()  # where each of the machine's channels is in the stream


class SerialText(SerialTable, frozen=True, kw_only=True, tag="serial-text"):
    # value = printed number × scale + offset; one for all channels, or one each
    scale: Finite | tuple[Finite, ...] = 1.0
    offset: Finite | tuple[Finite, ...] = 0.0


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
    sysfs: Text = "/sys/bus/iio/devices"
    dev: Text = "/dev"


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


SourceConfig = SerialText | SerialBinary | Mcc172 | NiDaqmx | Iio | Audio | ModbusRtu | ModbusTcp
