"""One run of the real agent, seen through the schemas, Telegraf's settings and Sparkplug."""

import base64
import json
import re
import tomllib
from fnmatch import fnmatchcase

import pytest
from jsonschema import Draft202012Validator
from paho.mqtt.client import topic_matches_sub

from gearwarden.agent.protocol.commands import CONTROL_ROOT, Acknowledge, Shelve
from gearwarden.agent.protocol.messages import parse_topic
from support import ROOT, gearwarden
from support.broker import Broker, Subscriber, wait_for
from support.gateway import Gateway, bundle, push

STATE = "gearwarden/gw/box/state"
TABLES = '[report]\ntrend_seconds = 2\n[sparkplug]\ngroup = "plant"'


@pytest.fixture(scope="module")
def packets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    with Broker(folder / "broker") as broker, Subscriber(broker.settings(), "#") as heard:
        gateway = Gateway(folder / "gateway", broker.url, tables=TABLES)
        with gateway.gearbox() as gearbox, gateway, gateway.remote(broker) as remote:
            heard.wait("gearwarden/gw/box/trend", lambda trend: trend["scores"])
            push(remote, "gw", "box", bundle(seed=2))
            heard.wait(STATE, lambda state: state["previous_model"] and state["health"])
            gearbox.broken = True
            heard.wait("gearwarden/gw/box/event", event="raise", alarm="vibration")
            heard.wait(STATE, lambda state: state["verdict"]["standing"] == "danger")
            heard.wait("gearwarden/gw/box/spectra")
            remote.command("gw", "box", Acknowledge())
            heard.wait("gearwarden/gw/box/event", event="acknowledge")
            remote.command("gw", "box", Shelve("vibration", 3600))
            gearbox.broken = False
            heard.wait("gearwarden/gw/box/event", event="clear", alarm="vibration")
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


def flattened(value, name=""):
    if not isinstance(value, dict | list):
        return {} if value is None else {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (flattened(item, f"{name}_{key}" if name else key) for key, item in items)
    return {key: item for part in parts for key, item in part.items()}


def as_telegraf_stores(message, consumer):
    def listed(name, setting, default=()):
        return any(fnmatchcase(name, pattern) for pattern in consumer.get(setting, default))

    return {
        name: value
        for name, value in flattened(message).items()
        if listed(name, "tag_keys")
        or (
            (not isinstance(value, str | bool) or listed(name, "json_string_fields"))
            and listed(name, "fieldinclude", ["*"])
            and not listed(name, "fieldexclude")
        )
    }


def test_the_documented_telegraf_settings_keep_what_matters(packets):
    page = (ROOT / "docs/integrations.md").read_text()
    text = page.partition("## Telegraf")[2].split("```")[1].removeprefix("toml")
    stored = {}
    for consumer in tomllib.loads(text)["inputs"]["mqtt_consumer"]:
        (wanted,) = consumer["topics"]
        messages = [json.loads(data) for topic, data in packets if topic_matches_sub(wanted, topic)]
        points = [as_telegraf_stores(message, consumer) for message in messages]
        stored[wanted.rpartition("/")[2]] = points
        assert all(set(consumer["tag_keys"]) < set(point) for point in points)
        assert set(consumer["json_string_fields"]) <= set().union(*points)
        if key := consumer.get("json_time_key"):
            layout = re.sub(r"\d", "0", consumer["json_time_format"].removesuffix("07:00"))
            assert {re.sub(r"\d", "0", message[key]) for message in messages} == {layout}
    assert {point["online"] for point in stored["status"]} == {True, False}
    assert any(point.get("evidence_shelved") is True for point in stored["event"])
    assert {"healthy", "danger"} <= {point["verdict_standing"] for point in stored["state"]}


def test_the_agent_speaks_sparkplug(packets):
    from support.sparkplug import decode, values

    decoded = decode(packet for packet in packets if packet[0].startswith("spBv1.0"))
    assert (decoded[0][0], decoded[-1][0]) == ("NBIRTH", "NDEATH")
    of_box = [values(payload) for kind, _, payload in decoded if kind in ("DBIRTH", "DDATA")]
    assert any(found.get("Alarm/Level", 0) >= 2 for found in of_box)
    assert {"healthy", "danger"} <= {found.get("Verdict") for found in of_box}
    assert any(found.get("Scores/spe") for found in of_box)
    assert any(found.get("Values/a1.rms") for found in of_box)
