"""The agent file."""

import re
from pathlib import Path
from typing import Annotated, get_args

from msgspec import Meta, field
from msgspec.structs import replace

from gearwarden.agent.notify.settings import NotifySettings
from gearwarden.agent.protocol.commands import MAX_BASELINE_HOURS
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.agent.protocol.mqtt import CREDENTIAL, FILE_KEYS, MqttSettings
from gearwarden.agent.sparkplug.settings import SparkplugSettings
from gearwarden.firmware_bridge.config import (
    SlowSourceConfig,
    SourceConfig,
    exclusive_device,
    with_paths,
)
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine, load_machine
from gearwarden.models.toml_file import Settings, load_toml

# The device's name is also its user name at the broker, whose access rules match it literally.
DEVICE_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
DEFAULT_BASELINE_HOURS = 48.0

Period = Annotated[float, Meta(ge=1, le=7 * 86400)]
CaptureSeconds = Annotated[float, Meta(ge=0, le=60)]
Megabytes = Annotated[float, Meta(ge=0.01, le=1e6)]


class MonitorConfig(Settings, frozen=True):
    machine: str
    source: SourceConfig
    model: Annotated[str, Meta(min_length=1)] | None = None
    # Running time over which a baseline is gathered when there is no model; 0 never learns.
    baseline_hours: Annotated[float, Meta(ge=0, le=MAX_BASELINE_HOURS)] = DEFAULT_BASELINE_HOURS
    capture_before: CaptureSeconds = 1.0
    capture_after: CaptureSeconds = 2.0
    slow_sources: Annotated[tuple[SlowSourceConfig, ...], Meta(max_length=16)] = field(
        default=(), name="slow_source"
    )


class ReportSettings(Settings, frozen=True):
    heartbeat_seconds: Period = 300.0
    trend_seconds: Period = 300.0
    spectra_seconds: Period = 7200.0


class StorageSettings(Settings, frozen=True):
    outbox_mb: Megabytes = 64.0
    captures_mb: Megabytes = 200.0  # for each machine
    trends_mb: Megabytes = 100.0  # for each machine


class AgentConfig(Settings, frozen=True):
    device: str
    monitors: Annotated[tuple[MonitorConfig, ...], Meta(min_length=1, max_length=256)] = field(
        name="monitor"
    )
    state_dir: Annotated[str, Meta(min_length=1)] = "state"
    trusted_keys: tuple[str, ...] = ()  # public key files; with none, remote changes are off
    mqtt: MqttSettings | None = None
    report: ReportSettings = ReportSettings()
    storage: StorageSettings = StorageSettings()
    sparkplug: SparkplugSettings | None = None
    notify: NotifySettings | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(DEVICE_PATTERN, self.device):
            raise ValueError("device: use letters, digits and . _ - only, and at most 64 of them")


def load_agent(path: Path) -> AgentConfig:
    """Read an agent file. Every path in the result is absolute."""
    try:
        config = load_toml(path, AgentConfig)
    except InputError as error:
        raise InputError(f"{error}{_advice(str(error))}") from error
    folder = path.absolute().parent

    def located(name: str) -> str:
        return name if name.startswith(CREDENTIAL) else str(folder / Path(name).expanduser())

    def located_monitor(monitor: MonitorConfig) -> MonitorConfig:
        return replace(
            monitor,
            machine=located(monitor.machine),
            model=monitor.model and located(monitor.model),
            source=with_paths(monitor.source, located),
            slow_sources=tuple(with_paths(source, located) for source in monitor.slow_sources),
        )

    files = {key: located(name) for key in FILE_KEYS if (name := getattr(config.mqtt, key, None))}
    return replace(
        config,
        state_dir=located(config.state_dir),
        trusted_keys=tuple(map(located, config.trusted_keys)),
        monitors=tuple(map(located_monitor, config.monitors)),
        notify=config.notify and config.notify.located(folder),
        mqtt=config.mqtt and replace(config.mqtt, **files),
    )


def _advice(refusal: str) -> str:
    if found := re.search(r"(slow_)?source( \d+)?(, type: |: missing key `type`$)", refusal):
        kinds = get_args(SlowSourceConfig if found[1] else SourceConfig)
        return f"; choose from {', '.join(str(kind.__struct_config__.tag) for kind in kinds)}"
    if "monitor: Expected `array`" in refusal:
        return "; write [[monitor]], with double brackets"
    return ""


def load_machines(config: AgentConfig) -> list[Machine]:
    """The machine of each monitor. Their names must differ, since topics are made of them."""
    machines: dict[str, Machine] = {}
    readers: dict[str, str] = {}
    for monitor in config.monitors:
        machine = load_machine(Path(monitor.machine))
        if machine.name in machines or machine.name == GATEWAY:
            raise InputError(
                f"{monitor.machine}: the name {machine.name!r} is already in use on this device; "
                "give each monitor a machine file with a name of its own"
            )
        for port in filter(None, map(exclusive_device, (monitor.source, *monitor.slow_sources))):
            if port in readers:
                raise InputError(
                    f"{port}: both {readers[port]!r} and {machine.name!r} name this port; "
                    "give each source a port of its own"
                )
            readers[port] = machine.name
        machines[machine.name] = machine
    return list(machines.values())
