"""A real SMTP server on loopback, which keeps what it is sent."""

import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy
from urllib.parse import quote

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.broker import DEADLINE, free_port, wait_for

PASSWORD = "s3cret/p@ss"


class Mail:
    """Addresses in `full` are turned away."""

    def __init__(self):
        self.port, self.messages, self.full = free_port(), [], set()
        self.logins = []  # for each attempt, whether it was encrypted

    def url(self, *recipients, password=PASSWORD, scheme="mailto", host="127.0.0.1"):
        login = f"plant:{quote(password, safe='')}@{host}:{self.port}"
        return f"{scheme}://{login}?from=gearwarden@example.com&to={','.join(recipients)}"

    def to(self, recipient):
        return [message for message in self.messages if recipient in message["To"]]

    def wait(self, count=1, to=""):
        """The `count`th message, once it has come."""
        wait_for(lambda: len(self.to(to)) >= count, f"mail number {count}")
        return self.to(to)[count - 1]

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.full:
            return "452 mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mail_server(certificate=None):
    """With a certificate, whose key lies beside it, it offers STARTTLS without insisting."""
    context = None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))

    def check(_server, session, _envelope, _mechanism, given):
        mail.logins.append(session.ssl is not None)
        return AuthResult(success=given.password == PASSWORD.encode(), handled=False)

    mail = Mail()
    server = Controller(
        mail,
        hostname="127.0.0.1",
        port=mail.port,
        ready_timeout=DEADLINE,
        server_hostname="localhost",
        authenticator=check,
        auth_require_tls=False,
        tls_context=context,
    )
    server.start()
    try:
        yield mail
    finally:
        server.stop()
