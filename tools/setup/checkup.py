"""Whether an agent file will work on this computer."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gearwarden.agent.config import AgentConfig, MonitorConfig, load_machines
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.mqtt import CREDENTIAL
from gearwarden.agent.protocol.signing import load_public_key
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.warm_up import warm_up
from gearwarden.tools.setup.broker_check import check_broker
from gearwarden.tools.setup.checks import Check
from gearwarden.tools.setup.sensor_trial import SensorTrial, listen

LEAST_FREE_MB = 50


def check_up(config: AgentConfig, seconds: float | None) -> Iterator[Check]:
    """Listen for `seconds`. With None, only read the files; that also compiles the kernels."""
    trials: list[SensorTrial] = []
    for monitor, machine in zip(config.monitors, load_machines(config), strict=True):
        try:
            yield _prepare(monitor, machine, trials, seconds is not None)
        except InputError as error:
            yield Check("FAIL", machine.name, str(error))
    yield from _keys(config)
    yield from check_broker(config.mqtt, config.device, connect=seconds is not None)
    if seconds is None:
        return
    yield _disk(config)
    if clock.clock_synced():
        yield Check("ok", "clock", f"synchronised, {clock.now()}")
    else:
        words = f"not synchronised ({clock.now()}); events will say so. Set up NTP"
        yield Check("warn", "clock", words)
    yield from listen(trials, seconds)


def _prepare(
    monitor: MonitorConfig, machine: Machine, trials: list[SensorTrial], live: bool
) -> Check:
    model = load_bundle(Path(monitor.model)) if monitor.model else None
    if model and not machine.sample_rate:
        machine = replace(machine, sample_rate=model.sample_rate)
    rate = (model.sample_rate if model else None) or machine.sample_rate
    if rate or machine.kind == "telemetry":
        warm_up(machine, model, rate)
    trials.append(SensorTrial(machine, monitor, model, find_rate=live))
    if model:
        return Check("ok", machine.name, "the model fits the machine, and passes its test vectors")
    learning = f"a baseline is learned over {monitor.baseline_hours:g} h of running"
    words = learning if monitor.baseline_hours else "only sensors and limits are checked"
    return Check("ok", machine.name, f"no model is named: unless one is pushed, {words}")


def _keys(config: AgentConfig) -> Iterator[Check]:
    for name in config.trusted_keys:
        if name.startswith(CREDENTIAL):
            continue
        try:
            load_public_key(name)
        except (InputError, OSError) as error:
            yield Check("FAIL", "keys", str(error))
            return
    count = len(config.trusted_keys)
    yield Check("ok", "keys", f"{count} trusted" if count else "none, so remote changes are off")


def _disk(config: AgentConfig) -> Check:
    state = Path(config.state_dir)
    folder = next(path for path in (state, *state.parents) if os.path.exists(path))  # noqa: PTH110
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        return Check("FAIL", "disk", f"this user cannot write in {folder}")
    storage = config.storage
    budget = storage.outbox_mb + len(config.monitors) * (storage.captures_mb + storage.trends_mb)
    free = shutil.disk_usage(folder).free / 1e6
    words = f"{free:,.0f} MB free for {state}; [storage] allows {budget:,.0f} MB"
    return Check(
        "FAIL" if free < LEAST_FREE_MB else "warn" if free < budget else "ok", "disk", words
    )
