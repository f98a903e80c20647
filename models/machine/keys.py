"""The kinds of value that a machine file's keys take."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

Name = Annotated[str, Meta(min_length=1, max_length=100)]
UnitName = Annotated[str, Meta(max_length=40)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Rpm = Annotated[float, Meta(ge=0.1, le=1e6)]
Teeth = Annotated[int, Meta(ge=1, le=2000)]
Range = tuple[Finite, Finite]


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise ValueError(f"more than one {what} is named {name!r}")
        seen.add(name.casefold())


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    names = list(known)
    if name not in names:
        raise ValueError(f"{what} {name!r} is not one of {', '.join(names)}")
