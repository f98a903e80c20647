"""A real Mosquitto on a free loopback port, and a subscriber that keeps what it hears."""

import atexit
import getpass
import json
import socket
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import pytest
from paho.mqtt.client import topic_matches_sub

from gearwarden.agent.protocol.mqtt import MqttSettings, make_client
from support import program

# Only a failing test waits this long. It allows for a cold compile on a busy computer.
DEADLINE = 300
_reserved = deque()


def wait_for(condition, what="the condition", deadline=DEADLINE):
    """Poll until `condition()` is true, and return its value."""
    end = time.monotonic() + deadline
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@atexit.register
def _release_ports():
    for holder in _reserved:
        holder.close()


def free_port():
    """It refuses connections until a server binds it, and the system gives it to nobody else."""
    if len(_reserved) == 16:
        _reserved.popleft().close()
    _reserved.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


class Broker:
    """`with Broker(folder) as broker:`. `settings` are lines of mosquitto.conf."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self.configure(settings)

    def configure(self, settings):
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nset_tcp_nodelay true\n"
            f"max_queued_messages 1000000\npersistence true\n"
            f"persistence_location {self.folder}/\n{settings}\n"
        )

    def start(self):
        with (self.folder / "mosquitto.log").open("a") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._listening, "Mosquitto to listen")
        return self

    def stop(self):
        # Again and again, since a signal can be missed by a broker that has only just started.
        wait_for(lambda: self.process.terminate() or self.process.poll() is not None, "its end")

    def restart(self):
        self.stop()
        self.start()

    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def settings(self, **options):
        return MqttSettings(**{"url": self.url, **options})

    def _listening(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Subscriber:
    """`with Subscriber(broker.settings()) as heard:`. With a name, its session outlives a break."""

    def __init__(self, settings, topic="gearwarden/#", name=""):
        self.received = []  # (topic, payload, monotonic time)
        self.client = make_client(settings, name, session_seconds=3600 if name else 0)
        self.client.reconnect_delay_set(0.1, 0.5)
        self._subscribed = threading.Event()
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.received.append(
            (message.topic, message.payload, time.monotonic())
        )

    def messages(self, topic, **fields):
        """The JSON objects heard so far that match this topic filter and have these values."""
        heard = [
            json.loads(payload)
            for name, payload, _ in list(self.received)
            if payload and topic_matches_sub(topic, name)
        ]
        return [m for m in heard if all(m.get(key) == value for key, value in fields.items())]

    def wait(self, topic, where=lambda message: True, **fields):
        """The last such message, once there is one."""
        return wait_for(
            lambda: [m for m in self.messages(topic, **fields) if where(m)], f"{topic} {fields}"
        )[-1]

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(DEADLINE)

    def __enter__(self):
        self.client.loop_start()
        assert self._subscribed.wait(DEADLINE), "the broker did not take the subscription"
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as running:
        yield running


class Cable:
    """A loopback relay to the broker that counts its bytes and can be cut."""

    def __init__(self, broker):
        self.bytes_up = self.bytes_down = 0
        self._target = ("127.0.0.1", broker.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends = []
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._ends += [near, far]
                for route in ((near, far, "bytes_up"), (far, near, "bytes_down")):
                    threading.Thread(target=self._carry, args=route, daemon=True).start()

    def _carry(self, source, sink, counter):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                setattr(self, counter, getattr(self, counter) + len(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
