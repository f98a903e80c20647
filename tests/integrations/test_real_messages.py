"""One run of the real agent, seen through the schemas, Telegraf's settings and Sparkplug."""

import base64
import json
import re
import tomllib

import pytest
from jsonschema import Draft202012Validator
from paho.mqtt.client import topic_matches_sub

from gearwarden.agent.protocol.commands import CONTROL_ROOT, Acknowledge
from gearwarden.agent.protocol.messages import parse_topic
from support import ROOT, gearwarden
from support.broker import Broker, Subscriber, wait_for
from support.gateway import Gateway, bundle, push

TABLES = '[report]\ntrend_seconds = 2\n[sparkplug]\ngroup = "plant"'


@pytest.fixture(scope="module")
def packets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    with Broker(folder / "broker") as broker, Subscriber(broker.settings(), "#") as heard:
        gateway = Gateway(folder / "gateway", broker.url, tables=TABLES)
        with gateway.gearbox() as gearbox, gateway, gateway.remote(broker) as remote:
            heard.wait("gearwarden/gw/box/trend", lambda trend: trend["scores"])
            push(remote, "gw", "box", bundle(seed=2))
            gearbox.broken = True
            heard.wait("gearwarden/gw/box/event", event="raise", alarm="vibration")
            heard.wait("gearwarden/gw/box/spectra")
            remote.command("gw", "box", Acknowledge())
            heard.wait("gearwarden/gw/box/event", event="acknowledge")
            wait_for(lambda: any("/DBIRTH/" in topic for topic, *_ in heard.received))
            gateway.stop()
        wait_for(lambda: any("NDEATH" in topic for topic, *_ in heard.received))
        return [(topic, payload) for topic, payload, _ in heard.received if payload]


def test_every_message_fits_its_schema(packets, tmp_path):
    gearwarden("schemas", "-o", tmp_path)
    validators = {}
    for path in tmp_path.iterdir():
        schema = json.loads(path.read_text())
        Draft202012Validator.check_schema(schema)
        validators[path.name.removesuffix(".schema.json")] = Draft202012Validator(schema)

    messages = []
    for topic, payload in packets:
        if address := parse_topic(topic):
            messages.append((address.kind, json.loads(payload)))
        elif topic.startswith(CONTROL_ROOT) and (kind := topic.split("/")[2]) != "chunk":
            message = json.loads(payload)
            if kind in ("command", "offer"):
                messages.append(("signed", message))
                message = json.loads(base64.b64decode(message["body"]))
            messages.append((kind, message))
    for kind, message in messages:
        validators[kind].validate(message)
    assert {kind for kind, _ in messages} == set(validators)
    assert not validators["event"].is_valid(dict(messages)["event"] | {"severity": "mild"})


def test_the_documented_telegraf_settings_name_what_is_sent(packets):
    page = (ROOT / "docs/integrations.md").read_text()
    text = page.partition("## Telegraf")[2].split("```")[1].removeprefix("toml")
    for consumer in tomllib.loads(text)["inputs"]["mqtt_consumer"]:
        (wanted,) = consumer["topics"]
        messages = [json.loads(data) for topic, data in packets if topic_matches_sub(wanted, topic)]
        assert messages
        for message in messages:
            keys = consumer["tag_keys"] + consumer["json_string_fields"]
            assert all(isinstance(message[key], str) for key in keys)
            if key := consumer.get("json_time_key"):
                layout = consumer["json_time_format"].removesuffix("07:00")
                assert re.sub(r"\d", "0", message[key]) == re.sub(r"\d", "0", layout)


def test_the_agent_speaks_sparkplug(packets):
    from support.sparkplug import decode, values

    decoded = decode(packet for packet in packets if packet[0].startswith("spBv1.0"))
    assert (decoded[0][0], decoded[-1][0]) == ("NBIRTH", "NDEATH")
    of_box = [values(payload) for kind, _, payload in decoded if kind in ("DBIRTH", "DDATA")]
    assert any(found.get("Alarm/Level", 0) >= 2 for found in of_box)
    assert any(found.get("Scores/spe") for found in of_box)
    assert any(found.get("Values/a1.rms") for found in of_box)
