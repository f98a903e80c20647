"""Who may log in, and who has."""

import hashlib
import hmac
import secrets
import threading
import time
from pathlib import Path
from typing import Literal

import msgspec

from gearwarden.agent.host.files import write_atomically
from gearwarden.models.errors import InputError

SHORTEST_PASSWORD = 10
SESSION_SECONDS = 12 * 3600
FREE_ATTEMPTS = 5
FREE_NAMES = 4
LOCKOUT_SECONDS = 60


class Password(msgspec.Struct):
    salt: bytes
    scrypt: bytes


class UserFile(msgspec.Struct):
    version: Literal[1] = 1
    users: dict[str, Password] = {}


class TooManyAttempts(Exception):
    pass


class Users:
    """The file is read at each use, so a change needs no restart."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "users.json"
        self._sessions: dict[str, tuple[str, Password, float]] = {}
        self._failures: dict[tuple[str, ...], tuple[int, float]] = {}
        self._in_use = False
        # One check at a time: guesses cannot run side by side, nor use up the memory.
        self._checking = threading.Lock()

    def in_use(self) -> bool:
        """Whether a login is asked for. Removing users, even the last, never opens the console."""
        self._in_use = self._in_use or self.path.exists()
        return self._in_use

    def names(self) -> list[str]:
        return list(self._load().users)

    def add(self, name: str, password: str) -> None:
        if not name.isprintable() or ":" in name or not 0 < len(name.strip()) == len(name) <= 64:
            raise InputError("a user's name is 1 to 64 printable characters, with no colon")
        if len(password) < SHORTEST_PASSWORD:
            raise InputError(f"a password needs at least {SHORTEST_PASSWORD} characters")
        contents, salt = self._load(), secrets.token_bytes(16)
        contents.users[name] = Password(salt, _scrypt(password, salt))
        self._save(contents)

    def remove(self, name: str) -> None:
        contents = self._load()
        if contents.users.pop(name, None) is None:
            raise InputError(f"{self.path}: there is no user {name!r}")
        self._save(contents)

    def verify(self, name: str, password: str, source: str) -> bool:
        """Wrong passwords lock a name out at one `source`, and enough of them the whole source."""
        allowed = {(source, name): FREE_ATTEMPTS, (source,): FREE_NAMES * FREE_ATTEMPTS}
        with self._checking:
            now = time.monotonic()
            self._failures = {a: (n, t) for a, (n, t) in self._failures.items() if t > now}
            failures = {key: self._failures.get(key, (0, now))[0] for key in allowed}
            if any(failures[key] >= most for key, most in allowed.items()):
                raise TooManyAttempts
            # An unknown name costs the same time as a known one.
            stored = self._load().users.get(name, Password(bytes(16), b""))
            if hmac.compare_digest(_scrypt(password, stored.salt), stored.scrypt):
                return True
            self._failures |= {key: (n + 1, now + LOCKOUT_SECONDS) for key, n in failures.items()}
            return False

    def open_session(self, name: str) -> str:
        now, token = time.monotonic(), secrets.token_urlsafe(32)
        with self._checking:
            self._sessions = {t: held for t, held in list(self._sessions.items()) if held[2] > now}
            self._sessions[token] = (name, self._load().users[name], now + SESSION_SECONDS)
        return token

    def session_user(self, token: str) -> str | None:
        """A session ends when its user is removed or given a new password."""
        name, password, end = self._sessions.get(token, ("", None, 0.0))
        return name if end > time.monotonic() and self._load().users.get(name) == password else None

    def close_session(self, token: str) -> None:
        self._sessions.pop(token, None)

    def _load(self) -> UserFile:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=UserFile)
        except FileNotFoundError:
            return UserFile()
        except msgspec.DecodeError as error:
            raise InputError(f"{self.path}: {error}") from error

    def _save(self, contents: UserFile) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path, msgspec.json.encode(contents), mode=0o600)


def _scrypt(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**15, r=8, p=3, maxmem=2**26)
