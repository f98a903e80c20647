"""The machine file in force: the gateway's own, with whatever was pushed over it."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.lifecycle.life import Settings
from gearwarden.agent.lifecycle.registry import LocalFiles
from gearwarden.agent.protocol.commands import PushedSettings, Refusal
from gearwarden.models.bundle.model import RATE_TOLERANCE
from gearwarden.models.errors import InputError
from gearwarden.models.machine.compare import sensor_difference
from gearwarden.models.machine.description import Limit, Machine, check_machine
from gearwarden.models.toml_file import parse_toml, read_settings_text


def machine_in_force(local: Machine, settings: Settings, rate: float | None = None) -> Machine:
    """Raises InputError if the pushed settings could not act here."""
    machine = local
    try:
        if settings.machine:
            pushed = msgspec.json.decode(settings.machine, type=Machine)
            machine = replace(pushed, name=local.name, sample_rate=local.sample_rate)
        if settings.limits:
            limits = msgspec.json.decode(settings.limits, type=tuple[Limit, ...])
            machine = replace(machine, limits=limits)
    except ValueError as error:
        raise InputError(f"the pushed settings cannot be read: {error}") from error
    if machine is not local:
        check_machine(machine, "the pushed settings", rate)
    return machine


def measurable(machine: Machine, rate: float | None) -> tuple[Machine, str]:
    """Without the limits that the sensor's real rate cannot measure, and a sentence on those."""
    kept, complaints = [], []
    for limit in machine.limits:
        try:
            check_machine(replace(machine, limits=(limit,)), f"The limit on {limit.subject}", rate)
            kept.append(limit)
        except InputError as error:
            complaints.append(f"{error}.")
    return replace(machine, limits=tuple(kept)), " ".join(complaints)


def with_pushed(
    local: Machine, settings: Settings, pushed: PushedSettings, by: str, rate: float | None
) -> Settings:
    """The sensors are wired by the agent file, so a push cannot change them."""
    if machine := pushed.machine:
        if difference := sensor_difference(local, machine):
            raise Refusal(f"a push cannot change the sensors, and it has other ones: {difference}")
        rate = local.sample_rate or rate
        if rate and machine.sample_rate and abs(machine.sample_rate / rate - 1) > RATE_TOLERANCE:
            raise Refusal(
                f"its sample_rate is {machine.sample_rate:g} Hz, and the sensor's is {rate:g} Hz"
            )
        settings = Settings(machine=msgspec.json.encode(machine).decode(), by=by)
    if pushed.limits is not None:
        settings = replace(settings, limits=msgspec.json.encode(pushed.limits).decode(), by=by)
    return settings


def after_local_edit(settings: Settings, before: LocalFiles, now: LocalFiles) -> Settings:
    """What came last is in force. Pushed limits yield only to an edit of the limits."""
    if before.machine != now.machine:
        settings = replace(settings, machine=None)
    if before.limits != now.limits:
        settings = replace(settings, limits=None)
    return settings if settings.machine or settings.limits else Settings()


def look_at_files(config: MonitorConfig) -> LocalFiles:
    """By meaning as far as TOML goes, so that neither a comment nor an upgrade is an edit."""
    table = parse_toml(read_settings_text(Path(config.machine)), config.machine)
    table.pop("name", None)
    source = msgspec.to_builtins(config.source)
    return LocalFiles(
        path=config.machine,
        source=_digest({key: value for key, value in source.items() if value is not None}),
        machine=_digest(table),
        limits=_digest(table.get("limit")),
        baseline_hours=config.baseline_hours,
    )


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
