"""The agent: its start, its main thread and its stop.

Each machine has a thread that reads its source and one that scores. They hand their news to the
main thread, which alone touches the database and the outbox. Files, the broker's connection and
remote orders have a thread each.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from gearwarden.agent.config import AgentConfig, load_machines
from gearwarden.agent.context import Context
from gearwarden.agent.delivery.outputs import Output
from gearwarden.agent.delivery.own_topics import OwnTopics
from gearwarden.agent.delivery.reporter import Reporter
from gearwarden.agent.delivery.uplink import Uplink
from gearwarden.agent.host import systemd
from gearwarden.agent.host.files import Chores
from gearwarden.agent.host.state_folder import claim_state_folder
from gearwarden.agent.lifecycle.control import Control
from gearwarden.agent.lifecycle.registry import ModelRegistry
from gearwarden.agent.lifecycle.roster import follow_roster
from gearwarden.agent.lifecycle.trainer import Trainer
from gearwarden.agent.monitoring.acquisition import Task
from gearwarden.agent.monitoring.monitor import Monitor
from gearwarden.agent.protocol.messages import State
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
        registry = ModelRegistry(Path(config.state_dir))
        names = [machine.name for machine in machines]
        self._outputs = _make_outputs(config, names, self.notice)
        self.reporter = reporter = Reporter(config, names, registry.identity, self._outputs)
        follow_roster(config, machines, registry, reporter)
        self._context = context = Context(
            config, reporter, self.post, Chores(self._disk_failed), registry, Trainer()
        )
        self.monitors = {
            machine.name: Monitor(machine, settings, context)
            for machine, settings in zip(machines, config.monitors, strict=True)
        }
        fresh = [name for name, monitor in self.monitors.items() if monitor.store.entry.is_new]
        self._control = Control(
            context, self.monitors, OwnTopics(reporter, fresh, self._check_past)
        )
        self._uplink = None
        if config.mqtt and reporter.publisher:
            self._uplink = Uplink(
                config.mqtt, config.device, self.post, reporter.publisher, self._control
            )
        for monitor in self.monitors.values():
            monitor.warm_up()
        if registry.damaged:
            words = "A copy of ledger.json was damaged. The other was whole, so nothing is lost."
            if registry.lost:
                words = (
                    "ledger.json was damaged. Each machine goes on with its newest stored model, "
                    "but pushed machine files and limits must be sent again."
                )
            self.notice("agent.ledger_damaged", Condition("warning", words))

    def notice(self, alarm: str, condition: Condition) -> None:
        self.post(partial(self.reporter.notices.give, alarm, condition))

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._tasks.put(lambda: None)

    def abandon(self) -> None:
        """In place of `run`: store what there is to tell, for the next start to send."""
        self._context.registry.stopped_cleanly()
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
            self._control.tick()
            self._check_folder()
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
                    self.reporter.notices.give("agent.reporting", Condition("warning", words))

    def _check_progress(self, now: float) -> None:
        """The watchdog hears nothing while any machine's thread is stuck."""
        stuck = [name for name, m in self.monitors.items() if now - m.heartbeat > STUCK_SECONDS]
        if stuck:
            words = f"Monitoring of {', '.join(stuck)} is stuck. Under systemd the agent restarts."
            self.reporter.notices.give(
                "agent.stuck", Condition("warning", words), 3 * PROGRESS_SECONDS
            )
        elif systemd.watchdog_seconds():
            systemd.notify("WATCHDOG=1")

    def _check_folder(self) -> None:
        """What is in memory or still open is written again, if the folder was emptied."""
        database, folder = self.reporter.dispatcher.database, Path(self._context.config.state_dir)
        if not database.deleted:
            return
        with suppress(OSError, InputError):  # the database's own alarm tells of a bad disk
            if not folder.exists():
                claim_state_folder(folder)
            self._context.registry.write_anew()
        database.write_anew()
        for monitor in self.monitors.values():
            monitor.ask(monitor.write_anew)
        words = (
            "The state folder was deleted while the agent ran. Events, alarms and models were "
            "written again; captures, trends and a baseline's snapshots are gone."
        )
        self.reporter.notices.give("agent.state_lost", Condition("warning", words))

    def _check_past(self, last: State) -> None:
        """The broker's last state of a new machine may show a past that was wiped here."""
        monitor = self.monitors[last.machine]
        monitor.store.note(is_new=False)
        if last.store == self.reporter.dispatcher.store:
            return
        calls = (alarm.event for alarm in last.alarms if alarm.event.severity != "info")
        fault = next((event for event in calls if event.kind == "machine"), None)
        if not (fault or last.model not in (None, monitor.store.version)):
            return
        words = (
            f"The state folder is new, so the models and alarms of {last.machine} are forgotten."
        )
        self.reporter.notices.give("agent.state_lost", Condition("warning", words))
        if fault:
            why = f"The {fault.alarm} alarm was on when the gateway's state was lost."
            monitor.ask(partial(monitor.baselines.hold, why))

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        self._check_folder()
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
        notice = partial(self.reporter.notices.give, "agent.disk", Condition("warning", words))
        self._tasks.put(partial(notice, DISK_NOTICE_SECONDS))


def _make_outputs(
    config: AgentConfig, machines: list[str], notice: Callable[[str, Condition], None]
) -> list[Output]:
    outputs: list[Output] = []
    if config.sparkplug:
        from gearwarden.agent.sparkplug.output import SparkplugOutput

        if not config.mqtt:
            raise InputError("the agent file has [sparkplug], which needs [mqtt] for its broker")
        outputs.append(SparkplugOutput(config.sparkplug, config.mqtt, config.device))
    if config.notify:
        from gearwarden.agent.notify.output import NotifyOutput

        outputs.append(NotifyOutput(config.notify, Path(config.state_dir), machines, notice))
    return outputs
