"""`gearwarden demo`."""

import argparse
import signal
import sys

from gearwarden.tools.remote.options import add_broker_arguments, broker_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--headless", action="store_true", help="one gearbox and no console; ends at the alarm"
    )
    parser.add_argument(
        "--keep-running",
        action="store_true",
        help="go on after the alarm (the default in a terminal, unless headless)",
    )
    parser.add_argument(
        "--port", type=int, default=0, help="of the console (default: any free one)"
    )
    parser.add_argument(
        "--no-browser", action="store_true", help="only print the console's address"
    )
    add_broker_arguments(parser, default="")
    # Not GEARWARDEN_BROKER: a simulated alarm must reach a real plant only if asked to.
    parser.set_defaults(broker="")
    parser.epilog = "Without --broker the demo starts its own, whatever GEARWARDEN_BROKER says."


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.demo.run import can_open_browser, run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    attended = bool(sys.stdin and sys.stdin.isatty()) and not args.headless
    return run_demo(
        broker_settings(args) if args.broker else None,
        headless=args.headless,
        keep_running=args.keep_running or attended,
        port=args.port,
        browser=attended and not args.no_browser and can_open_browser(),
    )
