"""Alarms posted to one URL, in order, from a queue on disk that outlasts restarts."""

import hashlib
import logging
import sqlite3
import threading
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from gearwarden.models.errors import InputError
from gearwarden.models.events import Event
from gearwarden.tools.console.database import Database

log = logging.getLogger(__name__)

MAX_QUEUED = 100_000
TIMEOUT_SECONDS = 10
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 60.0
# These blame the one message, which must not hold up the rest. Any other failure is retried.
REFUSED_FOR_GOOD = (400, 409, 413, 422)


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and take the token to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook:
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
        self.problem = ""
        self.dropped = 0
        self._url = url
        self._headers = {"Content-Type": "application/json", "User-Agent": "gearwarden"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def enqueue(self, db: sqlite3.Connection, event: Event) -> None:
        row = (time.time(), msgspec.json.encode(event))
        newest = db.execute("INSERT INTO webhook VALUES (NULL, ?, ?)", row).lastrowid or 0
        self.dropped += db.execute(
            "DELETE FROM webhook WHERE id <= ?", (newest - MAX_QUEUED,)
        ).rowcount

    def run(self, database: Database, stopping: threading.Event) -> None:
        pause, retry = 0.0, FIRST_RETRY_SECONDS
        while not stopping.wait(pause):
            try:
                pause = 0.0 if self._send_oldest(database) else 0.1
                self.problem, retry = "", FIRST_RETRY_SECONDS
            except (OSError, HTTPException, sqlite3.Error) as error:
                if str(error) != self.problem:
                    log.warning("the webhook failed, and will be tried again: %s", error)
                self.problem = str(error)
                pause, retry = retry, min(2 * retry, LONGEST_RETRY_SECONDS)

    def _send_oldest(self, database: Database) -> bool:
        with database.read() as db:
            oldest = db.execute("SELECT id, body FROM webhook ORDER BY id LIMIT 1").fetchone()
        if oldest is None:
            return False
        number, body = oldest
        headers = {**self._headers, "Idempotency-Key": hashlib.sha256(body).hexdigest()}
        request = Request(self._url, body, headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            if error.code not in REFUSED_FOR_GOOD:
                raise
            self.dropped += 1
            log.warning("the webhook refused an alarm with status %d", error.code)
        with database.write() as db:
            db.execute("DELETE FROM webhook WHERE id = ?", (number,))
        return True
