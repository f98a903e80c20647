"""National Instruments devices, through nidaqmx."""

from contextlib import suppress
from typing import Any

import nidaqmx
import nidaqmx.stream_readers
import nidaqmx.system
import numpy as np
from nidaqmx.constants import AcquisitionType

from gearwarden.firmware_bridge.channels import for_each_channel
from gearwarden.firmware_bridge.config import NiDaqmx
from gearwarden.firmware_bridge.drivers.buffered import BUFFER_SECONDS, BufferedSource
from gearwarden.firmware_bridge.source import READ_SECONDS, Samples, SourceError, StreamInfo

OVERFLOWS = (-200279, -200361)  # of the host's buffer, and of the device's


def list_devices() -> list[str]:
    try:
        return [
            f"inputs = {list(device.ai_physical_chans.channel_names)}  # {device.product_type}"
            for device in nidaqmx.system.System.local().devices
        ]
    except nidaqmx.errors.Error as error:
        raise SourceError("NI's own driver is not installed", retry=False) from error


class NiSource(BufferedSource):
    def __init__(self, config: NiDaqmx, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, f"NI {', '.join(config.inputs)}", telemetry)
        names = stream.names
        self._config = config
        self._inputs: list[str] = for_each_channel("inputs", config.inputs, names)
        self._sensitivities: list[float] = for_each_channel(
            "sensitivity", config.sensitivity, names
        )
        self._iepe: list[bool] = for_each_channel("iepe", config.iepe, names)
        # The driver applies the sensitivity of an IEPE input; other inputs come in volts.
        gains = [
            1.0 if iepe else 1000 / sensitivity
            for iepe, sensitivity in zip(self._iepe, self._sensitivities, strict=True)
        ]
        largest = [
            1000 * config.volts / sensitivity / gain
            for sensitivity, gain in zip(self._sensitivities, gains, strict=True)
        ]
        self.calibrate(for_each_channel("unit", config.unit, names), gains, largest=largest)
        self.usual_wait = config.settle
        self._task: Any = None
        self._reader: Any = None

    def failures(self) -> tuple[type[Exception], ...]:
        return (nidaqmx.errors.Error,)

    def start(self) -> None:
        self._task = task = nidaqmx.Task()
        volts = self._config.volts
        for name, iepe, sensitivity in zip(
            self._inputs, self._iepe, self._sensitivities, strict=True
        ):
            if iepe:
                limit = 1000 * volts / sensitivity
                task.ai_channels.add_ai_accel_chan(
                    name,
                    sensitivity=sensitivity,
                    min_val=-limit,
                    max_val=limit,
                    current_excit_val=self._config.current / 1000,
                )
            else:
                task.ai_channels.add_ai_voltage_chan(name, min_val=-volts, max_val=volts)
        task.timing.cfg_samp_clk_timing(
            self.stated_rate(),
            sample_mode=AcquisitionType.CONTINUOUS,
            samps_per_chan=round(BUFFER_SECONDS * self.stated_rate()),
        )
        self._reader = nidaqmx.stream_readers.AnalogMultiChannelReader(task.in_stream)
        task.start()
        self.rate = task.timing.samp_clk_rate

    def take(self) -> Samples | None:
        try:
            if not (ready := self._task.in_stream.avail_samp_per_chan):
                return None
            samples = np.empty((len(self._inputs), ready))
            count = self._reader.read_many_sample(samples, ready, READ_SECONDS)
        except nidaqmx.DaqError as error:
            if error.error_code not in OVERFLOWS:
                raise
            self._task.stop()
            self._task.start()
            self.gap = True
            return None
        return samples[:, :count].T

    def close(self) -> None:
        if self._task is not None:
            with suppress(nidaqmx.errors.Error):
                self._task.close()
        self._task = None
