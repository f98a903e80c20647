"""From a source's settings to its driver. A driver is imported only when it is used."""

from collections.abc import Sequence

from gearwarden.firmware_bridge.config import (
    Audio,
    Iio,
    Mcc172,
    ModbusRtu,
    ModbusTcp,
    Mqtt,
    NiDaqmx,
    OpcUa,
    SerialBinary,
    SerialText,
    SourceConfig,
    Spi,
)
from gearwarden.firmware_bridge.source import Source, StreamInfo
from gearwarden.firmware_bridge.timed_source import TimedSource


def make_source(
    config: SourceConfig,
    names: Sequence[str],
    units: Sequence[str],
    sample_rate: float | None,
    *,
    telemetry: bool = False,
) -> Source:
    """A closed source of these channels. SourceError says where the settings cannot give them."""
    stream = StreamInfo(None if telemetry else sample_rate, tuple(names), tuple(units))
    source = _driver(config, stream, telemetry)
    if isinstance(config, SerialText | Iio | Spi) and config.measure_rate and not telemetry:
        return TimedSource(source)
    return source


def _driver(config: SourceConfig, stream: StreamInfo, telemetry: bool) -> Source:
    match config:
        case SerialText():
            from gearwarden.firmware_bridge.drivers.serial_stream import TextSource

            return TextSource(config, stream, telemetry)
        case SerialBinary():
            from gearwarden.firmware_bridge.drivers.serial_stream import FrameSource

            return FrameSource(config, stream, telemetry)
        case Mcc172():
            from gearwarden.firmware_bridge.drivers.mcc172 import Mcc172Source

            return Mcc172Source(config, stream, telemetry)
        case NiDaqmx():
            from gearwarden.firmware_bridge.drivers.ni import NiSource

            return NiSource(config, stream, telemetry)
        case Iio():
            from gearwarden.firmware_bridge.drivers.iio import IioSource

            return IioSource(config, stream, telemetry)
        case Audio():
            from gearwarden.firmware_bridge.drivers.audio import AudioSource

            return AudioSource(config, stream, telemetry)
        case ModbusRtu() | ModbusTcp():
            from gearwarden.firmware_bridge.drivers.modbus import ModbusSource

            return ModbusSource(config, stream, telemetry)
        case Spi():
            from gearwarden.firmware_bridge.drivers.spi import SpiSource

            return SpiSource(config, stream, telemetry)
        case Mqtt():
            from gearwarden.firmware_bridge.drivers.mqtt import MqttSource

            return MqttSource(config, stream, telemetry)
        case OpcUa():
            from gearwarden.firmware_bridge.drivers.opcua import OpcUaSource

            return OpcUaSource(config, stream, telemetry)
