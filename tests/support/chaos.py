"""Kills, broker restarts and cut connections at random moments, while alarms come and go."""

import random
import time
from collections import Counter, defaultdict

import numpy as np

from gearwarden.tools.simulator.player import PtyPlayer
from support.broker import Broker, Cable, Subscriber, wait_for
from support.gateway import TELEMETRY, Gateway


def run_chaos(folder, rounds, seed=0):
    """Checks that nothing was lost, and returns what happened."""
    chance, tally = random.Random(seed), Counter()

    def rows():
        # Telemetry that keeps crossing its limit raises and clears alarms cheaply.
        while True:
            yield np.full((chance.randint(10, 30), 1), 99.0)
            yield np.full((chance.choice([40, 150, 500]), 1), 60.0)

    with (
        Broker(folder / "broker") as broker,
        Cable(broker) as cable,
        Subscriber(broker.settings(), name="witness") as heard,
    ):
        gateway = Gateway(
            folder / "gateway",
            cable.url,
            machine=TELEMETRY,
            model=False,
            monitor="baseline_hours = 0",
            source='type = "serial-text"',
            tables="[report]\ntrend_seconds = 1",
        )
        with PtyPlayer(rows(), ["t"], [""], 1000, link=gateway.port), gateway:
            gateway.wait_stored(kind="machine", event="clear")
            for _ in range(rounds):
                # Each round has all three, in any order, so that kills also meet a backlog.
                for blow in chance.sample(["kill", "restart", "cut"], 3):
                    time.sleep(chance.uniform(0, 0.8))
                    tally[blow] += 1
                    if blow == "kill":
                        gateway.kill()
                        gateway.start(wait=chance.random() < 0.9)
                    elif blow == "restart":
                        broker.restart()
                    else:
                        cable.cut()
            gateway.kill()
            gateway.port.unlink()
            gateway.start()
            wait_for(lambda: not gateway.rows("outbox"), "the outbox to empty")
            gateway.stop()
        stored = gateway.stored()
        # An alarm about the missing sensor may have come too close to the stop to be sent.
        unsent = {letter["id"] for letter in gateway.rows("outbox")}
        wanted = {event["id"] for event in stored} - unsent
        topic = "gearwarden/gw/+/event"
        wait_for(lambda: wanted <= {event["id"] for event in heard.messages(topic)}, "every event")
        arrived = heard.messages(topic)

    by_id = {event["id"]: event for event in stored}
    assert len(by_id) == len(stored)
    assert all(event == by_id[event["id"]] for event in arrived)
    changes = defaultdict(list)
    for event in stored:
        changes[event["alarm"]].append(event["event"])
    for alarm, history in changes.items():
        assert history == (["raise", "clear"] * len(history))[: len(history)], alarm
    alarms = {alarm: len(history) for alarm, history in changes.items()}
    duplicates = len(arrived) - len({event["id"] for event in arrived})
    return {**tally, "stored": len(stored), "duplicates": duplicates, "by": alarms}
