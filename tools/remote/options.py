"""The options of every command that talks to a broker. Each has an environment variable."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gearwarden.models.errors import InputError

if TYPE_CHECKING:
    from gearwarden.agent.protocol.alarm_state import Seen
    from gearwarden.agent.protocol.mqtt import MqttSettings
    from gearwarden.tools.remote.client import Remote

LOCAL_BROKER = "mqtt://127.0.0.1:1883"
CONNECTION_OPTIONS = {
    "username": ("NAME", "user name at the broker"),
    "password_file": ("FILE", "holds the password"),
    "ca_file": ("FILE", "the authority that signed the broker's certificate"),
    "cert_file": ("FILE", "client certificate"),
    "key_file": ("FILE", "its private key"),
}


def add_broker_arguments(parser: argparse.ArgumentParser, default: str = LOCAL_BROKER) -> None:
    group = parser.add_argument_group(
        "broker", "GEARWARDEN_BROKER, GEARWARDEN_CA_FILE and so on give the defaults"
    )
    group.add_argument(
        "--broker",
        metavar="URL",
        default=_from_environment("broker") or default,
        help=f"mqtt://HOST:PORT or mqtts://HOST:PORT (default: {default or 'none'})",
    )
    group.add_argument(
        "--protocol",
        choices=["5", "3.1.1"],
        default=_from_environment("protocol") or "5",
        help="MQTT version (default: 5)",
    )
    for name, (metavar, meaning) in CONNECTION_OPTIONS.items():
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, metavar=metavar, default=_from_environment(name), help=meaning)
    group.add_argument(
        "--allow-unencrypted-password",
        action="store_true",
        help="send the password without TLS, on a network that you trust",
    )


def broker_settings(args: argparse.Namespace) -> "MqttSettings":
    import msgspec

    from gearwarden.agent.protocol.mqtt import MqttSettings

    names = [*CONNECTION_OPTIONS, "protocol", "allow_unencrypted_password"]
    given = {"url": args.broker, **{name: getattr(args, name) for name in names}}
    try:
        return msgspec.convert(given, MqttSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"broker options: {error}") from error


def add_key_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--key",
        type=Path,
        metavar="FILE",
        default=_from_environment("key"),
        help="the private signing key from keygen (default: GEARWARDEN_KEY)",
    )


def add_order_arguments(parser: argparse.ArgumentParser, note: bool = False) -> None:
    """For the commands that send signed orders."""
    if note:
        parser.add_argument("--note", default="", help="kept with the event")
    add_key_argument(parser)
    parser.add_argument("--by", metavar="NAME", help="who gives the order (default: your login)")
    add_broker_arguments(parser)


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE")
    parser.add_argument("machine", metavar="MACHINE")


def add_seen_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seen",
        choices=["info", "warning", "danger"],
        help="the severity that you saw; the device refuses if it is worse by now",
    )


def seen(args: argparse.Namespace) -> "Seen | None":
    from gearwarden.agent.protocol.alarm_state import Seen

    if args.seen and not args.alarm:
        raise InputError("--seen needs the ALARM that you saw")
    return Seen(args.seen) if args.seen else None


def add_yes_argument(parser: argparse.ArgumentParser, when: str) -> None:
    parser.add_argument("--yes", action="store_true", help=f"go ahead {when}")


def add_machine_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--machine",
        metavar="NAME",
        help="or a pattern such as 'pump-*'; needed only where a device watches several",
    )


def add_fleet_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("devices", metavar="DEVICE", nargs="*")
    parser.add_argument("--devices-from", type=Path, metavar="FILE", help="one device a line")


def chosen_devices(args: argparse.Namespace) -> list[str]:
    listed = ""
    if args.devices_from:
        listed = args.devices_from.read_text(encoding="utf-8-sig", errors="replace")
    lines = (line.partition("#")[0].strip() for line in listed.splitlines())
    devices = list(dict.fromkeys([*args.devices, *filter(None, lines)]))
    if not devices:
        raise InputError("name at least one DEVICE, or give --devices-from")
    return devices


def open_remote(args: argparse.Namespace) -> "Remote":
    from gearwarden.tools.remote.client import Remote
    from gearwarden.tools.remote.keys import load_private_key

    if not args.key:
        raise InputError("give --key or set GEARWARDEN_KEY; `gearwarden keygen` makes a key")
    return Remote(broker_settings(args), load_private_key(args.key), operator=args.by)


def _from_environment(name: str) -> str | None:
    return os.environ.get(f"GEARWARDEN_{name.upper()}") or None
