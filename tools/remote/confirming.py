"""Orders about which a gateway may warn, from the command line."""

import argparse
import sys
from collections.abc import Callable

from gearwarden.agent.protocol.commands import Deed
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.tools.remote.client import REPLY_SECONDS, RemoteError, require_done
from gearwarden.tools.remote.options import open_remote


def order_with_warning(
    args: argparse.Namespace, deed: Callable[[bool], Deed], patience: float = REPLY_SECONDS
) -> str:
    """`deed` makes the order, confirmed or not. A person at a terminal is asked."""
    said: set[str] = set()

    def show(news: OrderRecord) -> None:
        if news.progress is not None and not news.settled and news.message not in said:
            said.add(news.message)
            print(news.message, file=sys.stderr)

    def give(confirmed: bool) -> OrderRecord:
        target = args.device, args.machine
        action = deed(confirmed)
        return remote.order(*target, action, note=args.note, patience=patience, on_news=show)

    with open_remote(args) as remote:
        order = give(args.yes)
        if order.needs_confirmation:
            if not sys.stdin.isatty():
                raise RemoteError(f"not done: {order.message.rstrip('.')}. Give --yes to go ahead")
            print(f"Warning: {order.message}\nGo ahead? [y/N] ", end="", file=sys.stderr)
            if input().strip().lower() not in ("y", "yes"):
                raise RemoteError("nothing was changed")
            order = give(True)
    return require_done(args.device, order).message
