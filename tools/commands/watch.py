"""`gearwarden watch`: the fleet's events as they arrive."""

import argparse
import json
import logging
from contextlib import closing, suppress

from gearwarden.tools.remote.options import add_broker_arguments, broker_settings

log = logging.getLogger(__name__)

REMEMBERED_EVENTS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("devices", nargs="*", metavar="DEVICE", help="only these gateways")
    parser.add_argument("--json", action="store_true", help="each event as a line of JSON")
    add_broker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import msgspec

    from gearwarden.agent.protocol.messages import Status
    from gearwarden.models.events import Event
    from gearwarden.tools.console.subscription import Subscription
    from gearwarden.tools.console.terminal import event_line, heard, presence_line

    settings = broker_settings(args)
    printed: dict[tuple[str | None, str, str], None] = {}
    online: dict[str, bool] = {}
    with (
        closing(Subscription(settings, ("event", "status"))) as listener,
        suppress(KeyboardInterrupt),
    ):
        listener.start_now()
        log.info("Watching %s. `gearwarden status` shows what is already active.", settings.url)
        while True:
            for _, message in heard(listener, 1):
                assert isinstance(message, Event | Status)
                if args.devices and message.device not in args.devices:
                    continue
                if isinstance(message, Status):
                    if message.online != online.get(message.device, True) and not args.json:
                        print(presence_line(message), flush=True)
                    online[message.device] = message.online
                elif (key := (message.device, message.machine, message.id)) not in printed:
                    printed[key] = None
                    if len(printed) > REMEMBERED_EVENTS:
                        del printed[next(iter(printed))]
                    line = json.dumps(msgspec.to_builtins(message)) if args.json else None
                    print(line or event_line(message), flush=True)
    return 0
