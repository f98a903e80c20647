"""Alarms posted to one URL as JSON, one at a time and in order."""

import hashlib
import logging
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from gearwarden.agent.notify.calls import Call
from gearwarden.agent.notify.destination import Destination, NotDelivered
from gearwarden.agent.notify.settings import WEBHOOK
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
# These blame the one message, which must not hold up the rest. Any other failure is retried.
REFUSED_FOR_GOOD = (400, 409, 413, 422)


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and take the token to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook(Destination):
    def __init__(self, url: str, token: str | None = None) -> None:
        # No message repeats the URL, which for many services is itself the secret.
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or "@" in parts.netloc or not url.isascii() or " " in url:
            raise InputError("the webhook must look like https://host/path, with no user in it")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("the webhook's token must be one line of ASCII")
        super().__init__(WEBHOOK)
        self._url = url
        self._headers = {"Content-Type": "application/json", "User-Agent": "gearwarden"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def wants(self, call: Call, machines: Sequence[str] | None) -> bool:
        return call.cause != "reminder"

    def send(self, batch: Sequence[Call]) -> None:
        (call,) = batch
        body = msgspec.json.encode(call.event)
        headers = {**self._headers, "Idempotency-Key": hashlib.sha256(body).hexdigest()}
        request = Request(self._url, body, headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            if error.code not in REFUSED_FOR_GOOD:
                raise NotDelivered(str(error)) from error
            self.dropped += 1
            log.warning("the webhook refused an alarm with status %d", error.code)
        except (OSError, HTTPException) as error:
            raise NotDelivered(str(error)) from error
