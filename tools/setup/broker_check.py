"""Whether the broker will take what the agent sends.

It asks for all that the agent does: a client id, a retained will, and a retained message at QoS 1.
But the id and the topic are its own, and both payloads are empty. So a running agent keeps its
connection and its status, and nothing stays behind even if this program is killed.
"""

import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.protocol.messages import ROOT, topic_level
from gearwarden.agent.protocol.mqtt import CREDENTIAL, MqttSettings, connect_now, make_client
from gearwarden.models.errors import InputError
from gearwarden.tools.setup.checks import Check

ANSWER_SECONDS = 15.0


def check_broker(mqtt: MqttSettings | None, device: str, connect: bool) -> Iterator[Check]:
    if not mqtt:
        yield Check("warn", "broker", "none is set, so events are only stored and printed")
        return
    if mqtt.protocol == "3.1.1":
        words = "in MQTT 3.1.1, an event that its access rules forbid is lost without a word"
        yield Check("warn", "broker", words)
    names = (mqtt.password_file, mqtt.key_file, mqtt.cert_file, mqtt.ca_file)
    if any(name and name.startswith(CREDENTIAL) for name in names):
        yield Check("warn", "broker", "not tried: systemd gives credentials only to the service")
        return
    try:
        # Making it reads the password and the certificates.
        client = make_client(mqtt, f"gearwarden-{device}-doctor", reconnect=False)
        if connect:
            yield _try(client, mqtt, f"{ROOT}/{topic_level(device)}/doctor")
    except InputError as error:
        yield Check("FAIL", "broker", str(error))
    for secret in map(Path, filter(None, names[:2])):
        if secret.exists() and secret.stat().st_mode & stat.S_IROTH:
            yield Check("warn", "broker", f"every user can read {secret}; run chmod o-r on it")


def _try(client: Client, mqtt: MqttSettings, topic: str) -> Check:
    answers: list[ReasonCode] = []  # to the connection, then to the message

    def on_connect(_client: Client, _data: Any, _flags: Any, code: ReasonCode, _more: Any) -> None:
        answers.append(code)
        if not code.is_failure:
            client.publish(topic, b"", qos=1, retain=True)

    client.on_connect = on_connect
    client.on_publish = lambda _client, _data, _mid, code, _more: answers.append(code)
    client.will_set(topic, b"", qos=1, retain=True)
    connect_now(client)
    deadline = time.monotonic() + ANSWER_SECONDS
    while len(answers) < 2 and time.monotonic() < deadline and not client.loop(0.2):
        pass
    client.disconnect()

    where = f"{mqtt.host}:{mqtt.port}"
    if not answers:
        advice = "check mqtt:// or mqtts://, the certificate, `protocol`, and that it allows retain"
        return Check("FAIL", "broker", f"{where} gave no answer to the connection; {advice}")
    if answers[0].is_failure:
        return Check("FAIL", "broker", f"{where} did not accept the connection: {answers[0]}")
    if len(answers) < 2 or answers[1].is_failure:
        cause = answers[1] if answers[1:] else "no answer"
        return Check("FAIL", "broker", f"{where} did not take a message on {topic}: {cause}")
    how = "over TLS" if mqtt.tls else "unencrypted"
    return Check("ok", "broker", f"{where} accepts us, {how}, with a will and retained messages")
