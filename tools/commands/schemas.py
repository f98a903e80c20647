"""`gearwarden schemas`: the JSON Schema of every MQTT message."""

import argparse
import json
from pathlib import Path
from typing import Any

import msgspec

from gearwarden.agent.protocol.commands import CONTROL_MESSAGES
from gearwarden.agent.protocol.messages import MESSAGES

DIALECT = "https://json-schema.org/draft/2020-12/schema"
SHAPES = MESSAGES | CONTROL_MESSAGES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "message",
        nargs="?",
        choices=list(SHAPES),
        metavar="MESSAGE",
        help=f"only this one of {', '.join(SHAPES)}",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="write MESSAGE.schema.json files here, rather than to standard output",
    )


def run(args: argparse.Namespace) -> int:
    schemas = {name: _schema(name) for name in ([args.message] if args.message else SHAPES)}
    if args.output is None:
        print(json.dumps(schemas[args.message] if args.message else schemas, indent=2))
        return 0
    args.output.mkdir(parents=True, exist_ok=True)
    for name, schema in schemas.items():
        path = args.output / f"{name}.schema.json"
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
        print(path)
    return 0


def _schema(name: str) -> dict[str, Any]:
    """Made from the types that the agent encodes, so that it cannot fall behind them."""
    schema = msgspec.json.schema(SHAPES[name])
    builtins = msgspec.json.decode(msgspec.json.encode(schema))  # defaults may be Structs or bytes
    return {"$schema": DIALECT, "title": f"gearwarden {name}", **builtins}
