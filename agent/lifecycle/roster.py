"""Machines that have left the agent file since the last run, or come back under another name."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gearwarden.agent.config import AgentConfig, MonitorConfig
from gearwarden.agent.delivery.reporter import Reporter
from gearwarden.agent.host.files import folder_name
from gearwarden.agent.lifecycle.bundles import Bundles
from gearwarden.agent.lifecycle.registry import ModelRegistry
from gearwarden.agent.lifecycle.settings import look_at_files, machine_in_force
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.models.bundle.file import decode_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.machine.compare import machine_difference
from gearwarden.models.machine.description import Machine


def machine_folder(config: AgentConfig, name: str) -> Path:
    return Path(config.state_dir, "machines", folder_name(name))


def follow_roster(
    config: AgentConfig, machines: Sequence[Machine], registry: ModelRegistry, reporter: Reporter
) -> None:
    """The registry is changed last, so that a start which is cut short is simply repeated."""
    known, present = registry.machines(), {machine.name for machine in machines}
    absent = [name for name in known if name not in present]
    newcomers = [
        (machine, monitor)
        for machine, monitor in zip(machines, config.monitors, strict=True)
        if machine.name not in known
    ]
    for machine, monitor in newcomers:
        if old := _earlier_name(config, registry, machine, monitor, absent):
            absent.remove(old)
            with suppress(FileNotFoundError):
                machine_folder(config, old).rename(machine_folder(config, machine.name))
            reporter.retire(old, machine.name)
            registry.rename(old, machine.name)
    for name in absent:
        if not registry.entry(name).removed:
            reporter.retire(name, None)
            registry.change(name, lambda entry: replace(entry, removed=True))
    if registry.lost:  # the database may still know of some
        for name in reporter.dispatcher.database.remembered("alarms."):
            if name not in (*present, GATEWAY):
                reporter.retire(name, None)


def _earlier_name(
    config: AgentConfig,
    registry: ModelRegistry,
    machine: Machine,
    monitor: MonitorConfig,
    absent: list[str],
) -> str | None:
    """That of the same kind of machine, on the same sensor or else with the same machine file."""
    if any(machine_folder(config, machine.name).glob("*")):
        return None
    now = look_at_files(monitor)
    before = {name: registry.entry(name).files for name in absent}
    candidates = [name for name in absent if before[name].source == now.source]
    candidates += [name for name in absent if before[name].path == now.path]
    if len(absent) == 1 and not before[absent[0]].path:  # version 1 kept neither
        candidates += absent
    return next((name for name in candidates if _fits(config, registry, name, machine)), None)


def _fits(config: AgentConfig, registry: ModelRegistry, name: str, machine: Machine) -> bool:
    setup = registry.entry(name).life.current
    with suppress(InputError):  # a damaged model cannot speak against it
        if setup.model:
            data = Bundles(machine_folder(config, name) / "models").read(setup.model)
            in_force = machine_in_force(machine, setup.settings)
            return not machine_difference(in_force, decode_bundle(data, name).machine)
    return True
