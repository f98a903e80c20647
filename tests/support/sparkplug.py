"""A Sparkplug host that decodes with pysparkplug and checks the protocol's rules as it reads."""

import pytest

from support.broker import Subscriber, wait_for

# pysparkplug pins an old paho, so `make test` installs it without its dependencies.
spb = pytest.importorskip("pysparkplug")
Payload = spb._protobuf.Payload

PAYLOADS = {
    "NBIRTH": spb.NBirth,
    "DBIRTH": spb.DBirth,
    "NDATA": spb.NData,
    "DDATA": spb.DData,
    "NDEATH": spb.NDeath,
    "DDEATH": spb.DDeath,
}


def decode(packets):
    """(kind, device, payload) of each packet. Fails on any that a host would have to refuse."""
    decoded, births, announced, seq = [], {}, {}, None
    for name, raw, *_ in packets:
        topic = spb.Topic.from_str(name)
        kind, device = topic.message_type.value, topic.device_id
        if kind not in PAYLOADS:
            continue
        if kind.endswith("DATA"):
            assert not any(m.HasField("datatype") for m in Payload.FromString(raw).metrics)
        payload = PAYLOADS[kind].decode(raw, birth=announced.get(device))
        decoded.append((kind, device, payload))
        if kind == "NDEATH":
            if births and payload.bd_seq_metric.value == births[None]["bdSeq"].value:
                births = {}
            continue
        if kind == "NBIRTH":
            births, seq = {}, -1
            assert values(payload)["Node Control/Rebirth"] is False
        assert kind == "NBIRTH" or None in births, f"{kind} outside a session"
        assert payload.seq == (seq := (seq + 1) % 256)
        if kind.endswith("BIRTH"):
            announced[device] = payload
            births[device] = {metric.name: metric for metric in payload.metrics}
        elif kind == "DDEATH":
            del births[device]
        for metric in getattr(payload, "metrics", ()):
            assert metric.timestamp and metric.datatype == births[device][metric.name].datatype
    return decoded


def values(payload):
    return {metric.name: metric.value for metric in payload.metrics}


class Host(Subscriber):
    def __init__(self, broker):
        super().__init__(broker.settings(), "spBv1.0/#", "scada")

    def heard(self, kind):
        return [payload for found, _, payload in decode(list(self.received)) if found == kind]

    def await_count(self, kind, count=1):
        wait_for(lambda: len(self.heard(kind)) >= count, f"{count} of {kind}")
        return self.heard(kind)[count - 1]
