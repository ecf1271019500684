"""A sidecar with its SMTP listener on, and a client that can say anything to it."""

import base64
import re
import smtplib
import socket
import uuid
from contextlib import ExitStack

from sendlatch.testing import LocalGate, free_port


class ListeningGate(LocalGate):
    def __init__(self, host="127.0.0.1", **options):
        super().__init__(**options)
        self.port = free_port()
        self.arguments += ["--smtp", f"{host}:{self.port}"]

    def connect(self):
        return smtplib.SMTP("127.0.0.1", self.port, local_hostname="app", timeout=60)

    def logged_in(self, token=None):
        client = self.connect()
        client.login("anyone", token or self.tokens["agent"])
        return client

    def submit(self, data, recipients=("a@acme.example",), sender="bot@acme.example", token=None):
        """The last reply's code and text."""
        with self.logged_in(token) as client:
            return transact(client, data, recipients, sender)


def transact(client, data, recipients=("a@acme.example",), sender="bot@acme.example"):
    client.command_encoding = "utf-8"
    for command in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{one}>" for one in recipients)):
        if (reply := client.docmd(command))[0] != 250:
            return reply[0], reply[1].decode()
    try:
        code, text = client.data(data)
    except smtplib.SMTPDataError as refusal:
        code, text = refusal.args
    return code, text.decode()


def grant_id(reply):
    assert reply[0] == 250, reply
    return re.search(r"ueued as (g\w+)", reply[1])[1]


def message(*more, to="a@acme.example", body="All green.", message_id=None, subject=None):
    """One that no other test has sent. An empty `message_id` leaves it out."""
    message_id = f"<{uuid.uuid4().hex}@app>" if message_id is None else message_id
    head = ["From: bot@acme.example", f"To: {to}", f"Subject: {subject or uuid.uuid4().hex}", *more]
    return "\r\n".join([*head, *([f"Message-ID: {message_id}"] if message_id else []), "", body, ""]).encode()


def auth_line(token):
    return b"AUTH PLAIN " + base64.b64encode(f"\0anyone\0{token}".encode()) + b"\r\n"


ENVELOPE = b"MAIL FROM:<bot@acme.example>\r\nRCPT TO:<a@acme.example>\r\nDATA\r\n"


class Raw(ExitStack):
    def __init__(self, port):
        super().__init__()
        self.use(socket.create_connection(("127.0.0.1", port), 60))

    def use(self, connection):
        self.socket = self.enter_context(connection)
        self._lines = self.enter_context(connection.makefile("rb"))

    def codes(self, count, after=b""):
        """Sends `after`, and gives the codes of the next replies. 0 means that the connection has closed."""
        self.socket.sendall(after)
        return [self._code() for _ in range(count)]

    def _code(self):
        while (line := self._lines.readline())[3:4] == b"-":
            pass
        self.last = line.decode()
        return int(line[:3] or 0)

    def begin_data(self, token):
        assert self.codes(6, b"EHLO app\r\n" + auth_line(token) + ENVELOPE) == [220, 250, 235, 250, 250, 354]
        return self
