"""The agent: its start, its main thread and its stop.

Each machine has a thread that reads its source and one that scores. They hand their news to the
main thread, which alone touches the database and the outbox. Files, the broker's connection and
remote orders have a thread each.
"""

import fcntl
import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from gearwarden.agent.config import AgentConfig, load_machines
from gearwarden.agent.context import Context
from gearwarden.agent.delivery.outputs import Output
from gearwarden.agent.delivery.reporter import Reporter
from gearwarden.agent.delivery.uplink import Uplink
from gearwarden.agent.host import systemd
from gearwarden.agent.host.files import Chores
from gearwarden.agent.lifecycle.control import Control
from gearwarden.agent.lifecycle.registry import ModelRegistry
from gearwarden.agent.lifecycle.trainer import Trainer
from gearwarden.agent.monitoring.acquisition import Task
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.models.errors import InputError
from gearwarden.models.events import Condition

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
MOST_WAITING_TASKS = 2000
PROGRESS_SECONDS = 10.0
STUCK_SECONDS = 90.0
STOP_SECONDS = 5.0
DISK_NOTICE_SECONDS = 900.0


class Agent:
    def __init__(self, config: AgentConfig) -> None:
        """Loads and checks everything. Raises InputError; starts no monitoring yet."""
        machines = load_machines(config)
        self._tasks: SimpleQueue[Task] = SimpleQueue()
        self._stopping = False
        ledger = ModelRegistry(Path(config.state_dir))
        self._outputs = _make_outputs(config)
        names = [machine.name for machine in machines]
        self.reporter = reporter = Reporter(config, names, ledger.identity, self._outputs)
        self._context = context = Context(
            config, reporter, self.post, Chores(self._disk_failed), ledger, Trainer()
        )
        self.monitors = {
            machine.name: Monitor(machine, settings, context)
            for machine, settings in zip(machines, config.monitors, strict=True)
        }
        self._control = Control(context, self.monitors)
        self._uplink = None
        if config.mqtt and reporter.publisher:
            self._uplink = Uplink(
                config.mqtt, config.device, self.post, reporter.publisher, self._control
            )
        for monitor in self.monitors.values():
            monitor.warm_up()
        if ledger.damaged:
            words = "ledger.json was damaged, so any pushed or self-trained model is forgotten."
            self.notice("agent.ledger_damaged", Condition("warning", words))

    def notice(self, alarm: str, condition: Condition) -> None:
        self.post(partial(self.reporter.notice, alarm, condition))

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._tasks.put(lambda: None)

    def abandon(self) -> None:
        """In place of `run`: store what there is to tell, for the next start to send."""
        self._context.ledger.stopped_cleanly()
        self._wind_down(lambda: False, STOP_SECONDS)
        self.reporter.close()

    def run(self) -> None:
        for output in self._outputs:
            output.start()
        for monitor in self.monitors.values():
            monitor.start()
        if self._uplink:
            self._control.start()
            self._uplink.start()
        # Readiness and the watchdog ignore broker and sensors, which no restart would cure.
        watching = f"watching {', '.join(self.monitors)}"
        systemd.notify("READY=1", f"STATUS={watching.splitlines()[0]}")
        log.info("%s is ready, %s", self._context.config.device, watching)
        try:
            self._serve()
        finally:
            self._shut_down()

    def _serve(self) -> None:
        interval = min(systemd.watchdog_seconds() or math.inf, PROGRESS_SECONDS)
        checked = -math.inf
        while not self._stopping:
            wait = self.reporter.tick()
            if (now := time.monotonic()) - checked >= interval:
                checked = now
                self._check_progress(now)
            self._do_tasks(min(TICK_SECONDS, interval, math.inf if wait is None else wait))

    def _wind_down(self, busy: Callable[[], object], patience: float) -> None:
        end = time.monotonic() + patience
        self.reporter.tick()
        while (busy() or not self._tasks.empty()) and time.monotonic() < end:
            self._do_tasks(0.02)
            self.reporter.tick()

    def _do_tasks(self, wait: float) -> None:
        with suppress(Empty):
            for done in range(100):
                task = self._tasks.get(timeout=0 if done else wait)
                try:
                    task()
                except Exception as error:
                    log.exception("reporting failed")
                    words = f"Something could not be reported: {error!r}. The log has the details."
                    self.reporter.notice("agent.reporting", Condition("warning", words))

    def _check_progress(self, now: float) -> None:
        """The watchdog hears nothing while any machine's thread is stuck."""
        stuck = [name for name, m in self.monitors.items() if now - m.heartbeat > STUCK_SECONDS]
        if stuck:
            words = f"Monitoring of {', '.join(stuck)} is stuck. Under systemd the agent restarts."
            self.reporter.notice("agent.stuck", Condition("warning", words), 3 * PROGRESS_SECONDS)
        elif systemd.watchdog_seconds():
            systemd.notify("WATCHDOG=1")

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        monitors, publisher = self.monitors.values(), self.reporter.publisher
        self._context.trainer.close()
        for monitor in monitors:
            monitor.stop()
        self._wind_down(lambda: any(monitor.is_alive() for monitor in monitors), STOP_SECONDS)
        self._context.chores.finish(STOP_SECONDS)
        self._wind_down(lambda: publisher and publisher.busy, STOP_SECONDS / 2)
        self.reporter.sign_off()
        self._wind_down(lambda: publisher and publisher.busy, STOP_SECONDS / 2)
        if self._uplink:
            self._uplink.close(1.0)
        for output in self._outputs:
            output.close()
        self.reporter.close()

    def post(self, task: Task) -> None:
        # If the main thread is held up, scoring waits here, and acquisition counts the loss.
        while self._tasks.qsize() > MOST_WAITING_TASKS and not self._stopping:
            time.sleep(0.01)
        self._tasks.put(task)

    def _disk_failed(self, cause: str) -> None:
        words = f"Captures, trends or baseline data cannot be saved: {cause}. Monitoring goes on."
        notice = partial(self.reporter.notice, "agent.disk", Condition("warning", words))
        self._tasks.put(partial(notice, DISK_NOTICE_SECONDS))


def claim_state_folder(folder: Path) -> None:
    """Until the process ends. Two agents on one folder would send each other's messages."""
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: state_dir cannot be a folder here: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{folder}: another agent is using this state_dir") from None
    with suppress(OSError):  # drafts that a power cut left
        for draft in [*folder.glob(".ledger.*.part"), *folder.glob("machines/**/.*.part")]:
            draft.unlink()


def _make_outputs(config: AgentConfig) -> list[Output]:
    outputs: list[Output] = []
    if config.sparkplug:
        from gearwarden.agent.sparkplug.output import SparkplugOutput

        if not config.mqtt:
            raise InputError("the agent file has [sparkplug], which needs [mqtt] for its broker")
        outputs.append(SparkplugOutput(config.sparkplug, config.mqtt, config.device))
    return outputs
