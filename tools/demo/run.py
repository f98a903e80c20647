"""From a simulated sensor to an alarm, through the real training, agent, broker and console."""

import math
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gearwarden.agent.host.second_compiler import second_compiler
from gearwarden.agent.protocol.messages import State, machine_topic, status_topic
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event
from gearwarden.tools.charts.wording import calls_out
from gearwarden.tools.console.subscription import Subscription
from gearwarden.tools.console.terminal import event_line, heard
from gearwarden.tools.demo.broker import embedded_broker
from gearwarden.tools.demo.gateway import running_agent
from gearwarden.tools.demo.plant import (
    FEED_PUMP,
    TRAINING_SECONDS,
    DemoMachine,
    failing_gearbox,
    second_line,
    write_agent_file,
)
from gearwarden.tools.remote.client import Remote, printable
from gearwarden.tools.remote.keys import load_private_key, write_key_pair

PATIENCE_SECONDS = 600
LINGER_SECONDS = 3


class _Received(NamedTuple):
    topic: str
    payload: str
    event: Event


def run_demo(
    broker: MqttSettings | None, *, headless: bool, keep_running: bool, port: int, browser: bool
) -> int:
    # With a console to look at, the healthy stretch and the growth are worth seeing.
    onset, growth = (2, 20) if headless else (4, 30)
    failing = failing_gearbox(onset, growth)
    # On someone's own broker the names must not meet those of another demo, or of a real gateway.
    prefix = f"demo-{secrets.token_hex(2)}" if broker else "demo"
    plant = {f"{prefix}-gw1": [failing]}
    if not headless:
        plant[f"{prefix}-gw1"].append(FEED_PUMP)
        plant[f"{prefix}-gw2"] = second_line()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gearwarden-demo-")))
        settings = broker or stack.enter_context(embedded_broker())
        subscriber = stack.enter_context(closing(Subscription(settings, ("event", "state"))))
        subscriber.start_now()
        if broker:
            stack.callback(_remove_retained, broker, plant)
        origin = "" if broker else " (embedded, MQTT 3.1.1)"
        _say(f"Broker: {settings.url}{origin}. The machines are simulated.")
        key = folder / "operator.key"
        public_key = write_key_pair(key)
        address = None if headless else _serve_console(stack, folder, settings, key, port)

        _say(f"Training on {TRAINING_SECONDS} s of healthy running. A first run also compiles.")
        agents = {}

        def start(device: str) -> None:
            for machine in plant[device]:
                machine.write_machine_file(folder)
                machine.train(folder)
                stack.enter_context(machine.sensor(folder))
            agent_file = write_agent_file(folder, device, plant[device], settings, public_key)
            log = agent_file.with_suffix(".log")
            agents[log] = stack.enter_context(running_agent(agent_file, log))

        with second_compiler():
            start(f"{prefix}-gw1")
        _say(
            f"Running the agent on a serial port. A tooth of {failing.name} cracks after {onset} s."
        )
        if address:
            _say(f"The console is at {address}")
            if browser:
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            # These are trained while the crack grows, so that they keep nobody waiting.
            start(f"{prefix}-gw2")
            spare = FEED_PUMP.train(folder, "-retrained.gwm", seed=2)
            _say(f"To try “Push model” on {FEED_PUMP.name}, choose {spare}")

        news = partial(_follow, subscriber, plant, agents, failing.name)
        events = news(PATIENCE_SECONDS)
        alarm = next((each for each in events if calls_out(each.event)), None)
        if alarm is None:
            print("gearwarden: the demo's alarm did not arrive", file=sys.stderr)
            return 1
        _say(f"\nAs received on {alarm.topic}:\n{printable(alarm.payload)}\n")
        if not alarm.event.evidence.get("fault"):  # the diagnosis may need a little more signal
            next((each for each in events if each.event.evidence.get("fault")), None)
        if keep_running:
            _say("Still running. Press Ctrl-C to stop.")
            with suppress(KeyboardInterrupt):
                deque(news(math.inf), 0)
        elif address:
            deque(news(LINGER_SECONDS), 0)
            _say("Stopping, since no terminal is attached. Use --keep-running to stay.")
    return 0


def can_open_browser() -> bool:
    """With no desktop, a text browser would take over the terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _serve_console(
    stack: ExitStack, folder: Path, broker: MqttSettings, key: Path, port: int
) -> str:
    from gearwarden.tools.console.app import make_app
    from gearwarden.tools.console.server import serving
    from gearwarden.tools.console.service import Console
    from gearwarden.tools.console.users import Users

    console = stack.enter_context(Console(folder / "console", broker))
    app = make_app(console, Users(folder / "console"), load_private_key(key), loopback=True)
    return stack.enter_context(serving(app, "127.0.0.1", port))


def _follow(
    subscriber: Subscription,
    plant: dict[str, list[DemoMachine]],
    agents: dict[Path, subprocess.Popen[bytes]],
    failing: str,
    seconds: float,
) -> Iterator[_Received]:
    """Print what a subscriber gets, and yield the events of the failing machine's own alarms."""
    end, shown_health = time.monotonic() + seconds, math.inf
    while time.monotonic() < end:
        for log, agent in agents.items():
            if agent.poll() is not None:
                raise InputError(f"the demo's agent stopped:\n{log.read_text(errors='replace')}")
        found = []
        for delivered, message in heard(subscriber, 0.2):
            if isinstance(message, Event) and message.device in plant:
                _say(f"\n{event_line(message)}")
                if (message.machine, message.kind) == (failing, "machine"):
                    found.append(_Received(delivered.topic, delivered.payload.decode(), message))
            elif isinstance(message, State) and message.device in plant:
                health = message.health if message.machine == failing else None
                if health is not None and not message.alarms and abs(health - shown_health) >= 10:
                    _say(f"  {failing}: {message.state}, health {health:.0f}")
                    shown_health = health
        yield from found


def _remove_retained(broker: MqttSettings, plant: dict[str, list[DemoMachine]]) -> None:
    """Or the demo's gateways would haunt the real fleet as silent ones."""
    topics = [status_topic(device) for device in plant]
    for device, machines in plant.items():
        topics += [
            machine_topic(device, m.name, k) for m in machines for k in ("state", "description")
        ]
    with suppress(InputError), Remote(broker, None) as remote:
        remote.publish([(topic, b"") for topic in topics], retain=True)


def _say(text: str) -> None:
    print(text, flush=True)
