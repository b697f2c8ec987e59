"""SMTP and HTTP servers on loopback that record the notifications that they accept."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

SECRET = "s3gr3d0-da-url"


class Mailbox:
    """An aiosmtpd handler. `on_message` runs after a message is recorded, and before the server acknowledges it."""

    def __init__(self, port):
        self.messages, self.is_available, self.on_message = [], True, lambda: None
        self.url = f"mailto://robo:{SECRET}@127.0.0.1:{port}?from=rfb@example.com&to=compras@example.com"

    async def handle_DATA(self, _server, _session, envelope):
        if not self.is_available:
            return "451 Try again later"
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.on_message()
        return "250 OK"

    @property
    def subjects(self):
        return [message["Subject"] for message in self.messages]


def _check_password(_server, _session, _envelope, _mechanism, credentials):
    return AuthResult(success=credentials.password == SECRET.encode(), handled=False)


@contextmanager
def run_smtp_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    mailbox = Mailbox(port)
    controller = Controller(mailbox, "127.0.0.1", port, authenticator=_check_password, auth_require_tls=False)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.failure_statuses.pop(0) if self.server.failure_statuses else 200
        if status == 200:
            self.server.payloads.append(payload)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # like many services, quote the secret path in the response

    def log_message(self, *_):
        pass


@contextmanager
def run_webhook_server():
    """Yield a server that responds with each of its `failure_statuses`, and then accepts requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.payloads, server.failure_statuses = [], []
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
