"""USB audio accelerometers, and any other sound card, through sounddevice."""

import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from gearwarden.firmware_bridge.channels import for_each_channel
from gearwarden.firmware_bridge.config import Audio
from gearwarden.firmware_bridge.drivers.buffered import BufferedSource
from gearwarden.firmware_bridge.source import Samples, SourceError, StreamInfo

try:
    import sounddevice
except OSError as error:
    raise SourceError("audio needs PortAudio: apt install libportaudio2", retry=False) from error

CARDS = Path("/proc/asound/cards")
# Format 1, a serial number, then counts per m/s² of inputs A and B, at 24 bits.
DIGIDUCER = re.compile(r"333D01.1\d{6}(?!0{5})(\d{5})(?!0{5})(\d{5})")


class _PortAudio:
    """PortAudio lists devices once. To see a new one it must restart, which ends every stream."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.streams: list[Any] = []
        self._cards = ""

    def inputs(self) -> list[dict[str, Any]]:
        cards = CARDS.read_text(errors="replace") if CARDS.exists() else ""
        if cards != self._cards or not self.streams:
            while self.streams:
                self.streams.pop().close()
            sounddevice._terminate()
            sounddevice._initialize()
            self._cards = cards
        return [device for device in sounddevice.query_devices() if device["max_input_channels"]]


_port_audio = _PortAudio()


def list_devices() -> list[str]:
    with _port_audio.lock:
        return [
            f"device = {device['name']!r}  # {device['max_input_channels']} inputs"
            for device in _port_audio.inputs()
            if _is_hardware(device)
        ]


def _is_hardware(device: dict[str, Any]) -> bool:
    return "(hw:" in device["name"]


class AudioSource(BufferedSource):
    def __init__(self, config: Audio, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, f"audio device {config.device!r}", telemetry)
        names = stream.names
        self._config = config
        self._inputs: list[int] = for_each_channel(
            "inputs", config.inputs or tuple(range(len(names))), names
        )
        if config.full_scale:
            self.calibrate(
                for_each_channel("unit", config.unit, names),
                for_each_channel("full_scale", config.full_scale, names),
                largest=1.0,
            )
        self._input: Any = None

    def failures(self) -> tuple[type[Exception], ...]:
        return (sounddevice.PortAudioError,)

    def start(self) -> None:
        with _port_audio.lock:
            device = self._find()
            if max(self._inputs) >= (count := device["max_input_channels"]):
                raise SourceError(f"{self.place} has only inputs 0 to {count - 1}", retry=False)
            if not self._config.full_scale:
                self._calibrate_from_name(device["name"])
            self._input = sounddevice.InputStream(
                device=device["index"],
                samplerate=self.stated_rate(),
                channels=max(self._inputs) + 1,
                dtype="float32",
                blocksize=max(1, round(self.stated_rate() / 50)),
                latency=2.0,  # the size of the buffer: samples can be read block by block
            )
            _port_audio.streams.append(self._input)
            self._input.start()
            self.rate = self._input.samplerate

    def take(self) -> Samples | None:
        with _port_audio.lock:
            if self._input not in _port_audio.streams:
                raise SourceError(f"{self.place}: reopening, as a sound card came or went")
            if not (ready := self._input.read_available):
                return None
            frames, overflowed = self._input.read(ready)
        self.gap |= overflowed
        samples: Samples = frames[:, self._inputs]
        return samples

    def close(self) -> None:
        with _port_audio.lock, suppress(sounddevice.PortAudioError):
            if self._input in _port_audio.streams:
                _port_audio.streams.remove(self._input)
                self._input.close()

    def _find(self) -> dict[str, Any]:
        # Other than hardware devices may resample, so one of those must be named in full.
        wanted = self._config.device
        found = [
            device
            for device in _port_audio.inputs()
            if wanted == device["name"] or (wanted in device["name"] and _is_hardware(device))
        ]
        if not found:
            raise SourceError(f"{self.place}: not found, or in use; `gearwarden doctor` lists them")
        if len(found) > 1:
            names = [device["name"] for device in found]
            raise SourceError(f"{self.place}: could be any of {names}", retry=False)
        return found[0]

    def _calibrate_from_name(self, name: str) -> None:
        if (match := DIGIDUCER.search(name)) and max(self._inputs) < 2:
            gains = [2**23 / int(match[1 + channel]) for channel in self._inputs]
            self.calibrate(["m/s^2"] * len(gains), gains, largest=1.0)
        elif any(self.stream.units):
            raise SourceError(
                f"{self.place} tells no calibration; set `full_scale` and `unit`", retry=False
            )
