"""The lists in which a network source says where each channel is, and in which unit."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gearwarden.firmware_bridge.channels import unit_factors
from gearwarden.firmware_bridge.config import NamedValue
from gearwarden.firmware_bridge.source import Samples, SourceError, StreamInfo

Value = TypeVar("Value", bound=NamedValue)


def match_channels(
    key: str,
    listed: Sequence[Value],
    stream: StreamInfo,
    default: Callable[..., Value] | None = None,
) -> tuple[list[Value], Samples, Samples]:
    """Each channel's entry, and the scales and offsets that lead to the machine file's units."""
    names = [value.name for value in listed]
    for name in names:
        if name not in stream.names:
            known = ", ".join(stream.names)
            raise SourceError(f"{key} {name!r} is not one of its channels: {known}", retry=False)
        if names.count(name) > 1:
            raise SourceError(f"more than one {key} is named {name!r}", retry=False)
    values = []
    for name in stream.names:
        if name in names:
            values.append(listed[names.index(name)])
        elif default:
            values.append(default(name=name))
        else:
            raise SourceError(f"channel {name!r} has no {key}", retry=False)
    scales, offsets = unit_factors([value.unit for value in values], stream.units, stream.names)
    offsets += scales * [value.offset for value in values]
    return values, scales * [value.scale for value in values], offsets
