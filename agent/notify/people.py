"""E-mail, push and chat, through Apprise."""

import copy
import logging
import math
import re
import ssl
import time
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.plugins.email import NotifyEmail, smtp

from gearwarden.agent.notify.calls import Call
from gearwarden.agent.notify.destination import Destination, NotDelivered
from gearwarden.agent.notify.settings import NotifySettings, Route
from gearwarden.agent.notify.wording import Letter, compose
from gearwarden.agent.protocol.mqtt import secret_path
from gearwarden.firmware_bridge.logins import is_loopback, tls_context
from gearwarden.models.errors import InputError
from gearwarden.models.events import SEVERITY_LEVEL

log = logging.getLogger(__name__)

# A message waits for this long a lull, so that the first alarm of a storm goes with the rest.
LULL_SECONDS = 3.0
LONGEST_GATHERING_SECONDS = 15.0
MAX_URL_BYTES = 10_000

_TYPES = {"info": NotifyType.INFO, "warning": NotifyType.WARNING, "danger": NotifyType.FAILURE}
_ASSET = AppriseAsset(app_id="gearwarden", app_desc="gearwarden", async_mode=False)
# Its log can quote a URL, so it goes nowhere. Only its debug level says why a mail was refused.
logging.getLogger("apprise").propagate = False
logging.getLogger("apprise").setLevel(logging.DEBUG)
# Apprise takes no TLS context, and its own would refuse a plant's authority from Python 3.13 on.
vars(smtp)["ssl"] = SimpleNamespace(**vars(ssl) | {"create_default_context": tls_context})

# What to do about a mail's failure, by the words of the error.
_REMEDIES = {
    "local issuer": "Add the authority that signed the server's certificate to this computer's.",
    "self-signed": "Add the server's certificate or its authority to this computer's authorities.",
    "has expired": "Renew the server's certificate, or set this computer's clock.",
    "not yet valid": "Set this computer's clock.",
    "mismatch": "Give the server in the URL by the name in its certificate.",
    "STARTTLS extension": "The server offers no encryption on this port; it usually does on 587.",
    "WRONG_VERSION_NUMBER": "This port does not begin with TLS; leave mode=ssl out of the URL.",
}


class People(Destination):
    most_at_once = 5000

    def __init__(
        self, name: str, route: Route, service: NotifyBase, settings: NotifySettings
    ) -> None:
        super().__init__(name)
        self.route, self._service, self._settings = route, service, settings
        self._gathered = 0
        self._first_came = self._last_came = 0.0
        self._sent_at, self._sent_danger = -math.inf, False

    def wants(self, call: Call, machines: Sequence[str] | None) -> bool:
        route, event = self.route, call.event
        if call.cause == "reworded" or (call.cause == "past" and event.event != "raise"):
            return False
        return (
            event.level >= SEVERITY_LEVEL[route.severity]
            and (route.clears or call.cause != "cleared")
            and (machines is None or route.covers(str(event.device), machines))
        )

    def is_due(self, batch: Sequence[Call]) -> bool:
        now = time.monotonic()
        if not self._gathered:
            self._first_came = now
        if len(batch) != self._gathered:
            self._gathered, self._last_came = len(batch), now
        gathered = (
            now - self._last_came >= LULL_SECONDS
            or now - self._first_came >= LONGEST_GATHERING_SECONDS
        )
        first_danger = not self._sent_danger and _has_danger(batch)
        return gathered and (first_danger or now - self._sent_at >= self._settings.digest_seconds)

    def send(self, batch: Sequence[Call]) -> None:
        self.deliver(compose(batch, self._settings.link))
        self._gathered, self._sent_at, self._sent_danger = 0, time.monotonic(), _has_danger(batch)

    def deliver(self, letter: Letter) -> None:
        is_mail = isinstance(self._service, NotifyEmail)
        subject, body = (text if is_mail else _without_mentions(text) for text in letter[:2])
        result = Apprise(self._service, asset=_ASSET).notify(
            body, subject, _TYPES[letter.severity], NotifyFormat.TEXT, log_level=logging.DEBUG
        )
        if not result:
            logs = list(result.logs())
            said = [entry.message for entry in logs if entry.level in ("WARNING", "ERROR")]
            if is_mail:  # the details of any other service would hold its URL
                said += [entry.message for entry in logs if "Exception" in entry.message]
            reason = self._without_secrets("; ".join(said)) or "no reason was given"
            remedy = next((text for sign, text in _REMEDIES.items() if sign in reason), "")
            raise NotDelivered(f"{reason.rstrip('.')}. {remedy}" if is_mail and remedy else reason)

    def _without_secrets(self, text: str) -> str:
        """Apprise masks the secret parts of a URL when asked; what it masks is masked here too."""
        whole, masked = (set(_parts(self._service.url(privacy=hide))) for hide in (False, True))
        for secret in sorted(whole - masked, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]


def open_routes(settings: NotifySettings) -> list[People]:
    return [people for route in settings.routes for people in _open(route, settings)]


def _open(route: Route, settings: NotifySettings) -> Iterator[People]:
    service = _service(route)
    if not isinstance(service, NotifyEmail):
        yield People(route.name, route, service, settings)
        return
    if not service.targets:
        raise InputError(f"{route.url_file}: the URL names no valid recipient; add ?to=ADDRESS")
    if exposure := _exposure(service):
        log.warning("%s: %s", route.url_file, exposure)
    # A queue for each, or one full mailbox would have the others sent the same mail for ever.
    for recipient in {target[1]: target for target in service.targets}.values():
        single = copy.copy(service)
        single.targets = [recipient]
        yield People(f"{route.name} ({recipient[1]})", route, single, settings)


def _exposure(mail: NotifyEmail) -> str:
    """Not a refusal, since an alarm that is not sent is the greater harm."""
    if not mail.password or is_loopback(mail.smtp_host):
        return ""
    if mail.secure_mode == "insecure":
        return "the password crosses the network unencrypted; write mailtos:// for STARTTLS"
    if not mail.verify_certificate:
        return "with verify=no, the password goes to whoever answers as the mail server"
    return ""


def _service(route: Route) -> NotifyBase:
    """No error repeats what the file holds."""
    path = secret_path(route.url_file)
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file.read(MAX_URL_BYTES).splitlines()]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8; save it as UTF-8") from None
    urls = [line for line in lines if line and not line.startswith("#")]
    if len(urls) != 1:
        raise InputError(f"{path}: holds {len(urls)} URLs; give each route a file with one")
    service = Apprise.instantiate(urls[0], asset=_ASSET)
    if service is None:
        raise InputError(
            f"{path}: not a URL that Apprise knows. One for e-mail looks like"
            " mailtos://USER:PASSWORD@HOST:587?from=ADDRESS&to=ADDRESS"
        )
    return service


def _has_danger(batch: Sequence[Call]) -> bool:
    return any(c.event.severity == "danger" and c.cause not in ("cleared", "past") for c in batch)


def _without_mentions(text: str) -> str:
    """A chat service would obey "@everyone" or "<!channel>" in a machine's name."""
    return text.replace("@", "@\N{ZERO WIDTH SPACE}").replace("<!", "<\N{ZERO WIDTH SPACE}!")


def _parts(url: str) -> list[str]:
    return [unquote(part) for part in re.split(r"[:/@?&=]+", url) if part]
