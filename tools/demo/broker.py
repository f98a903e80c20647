"""A broker inside this process, for a demo on a computer that has none."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker

from gearwarden.agent.protocol.mqtt import MqttSettings


@contextmanager
def embedded_broker() -> Iterator[MqttSettings]:
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())

    async def start() -> Broker:
        anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listeners = {"default": {"type": "tcp", "bind": address}}
        broker = Broker({"listeners": listeners, "plugins": anonymous})
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
        try:
            yield MqttSettings(f"mqtt://{address}", protocol="3.1.1")
        finally:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(3)
    finally:
        loop.call_soon_threadsafe(loop.stop)
