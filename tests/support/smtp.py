"""A real SMTP server that can be told what to answer, and a relay that breaks at a chosen step."""

import socket
import socketserver
import threading

from sendlatch.testing import LocalSmtp


class ScriptedSmtp(LocalSmtp):
    def __init__(self, **options):
        super().__init__(**options)
        self.reset()

    def reset(self):
        self.received.clear()
        #: Replies to give, one a time, by recipient or for "DATA".
        self.replies = {}
        self.peers = set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.replies.get(address):
            return self.replies[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.peers.add(session.peer)
        if self.replies.get("DATA"):
            return self.replies["DATA"].pop(0)
        return await super().handle_DATA(server, session, envelope)


class Tripwire:
    """Calls `fault` once, at the step that it was armed for. A true result means: drop the connection."""

    armed = None
    _tripping = threading.Lock()

    def arm(self, step, fault, when=lambda: True):
        self.armed = step, fault, when

    def dwell(self, step):
        """Called first at each step. It may block."""

    def at(self, step):
        self.dwell(step)
        with self._tripping:
            if not (self.armed and self.armed[0] == step and self.armed[2]()):
                return False
            (_, fault, _), self.armed = self.armed, None
        return fault()


class Served:
    """Runs a socketserver in a thread for as long as its block."""

    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Callers are killed on purpose.


class BreakingRelay(Served, Tripwire, socketserver.ThreadingTCPServer):
    STEPS = ("greeting", "EHLO", "MAIL", "RCPT", "DATA", "body", "dot", "accepted", "replied")

    def __init__(self, smtp):
        super().__init__(("127.0.0.1", 0), None)
        self._port = smtp.port
        self.url = f"smtp://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            replies = server.makefile("rb")

            def reply():
                lines = [replies.readline()]
                while lines[-1][3:4] == b"-":
                    lines.append(replies.readline())
                return b"".join(lines)

            if self.at("greeting"):
                return
            client.sendall(reply())
            in_body = False
            for line in client.makefile("rb"):
                step = ("dot" if line == b".\r\n" else "body") if in_body else line[:4].decode().upper()
                if self.at(step):
                    return
                server.sendall(line)
                if step != "body":
                    answer = reply()
                    if step == "dot" and self.at("accepted"):
                        return
                    client.sendall(answer)
                    if step == "dot" and self.at("replied"):
                        return
                    in_body = answer.startswith(b"354")
