"""Stands between a client and a sidecar's socket, to see replies go by and to lose them."""

import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, sidecar):
        super().__init__(str(path), None)
        self.sidecar, self.replies = sidecar, bytearray()
        #: The next reply that holds these bytes breaks its connection, and does not arrive.
        self.lose = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, client, _):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as sidecar:
            sidecar.connect(self.sidecar)
            threading.Thread(target=self._forward, args=(client, sidecar), daemon=True).start()
            while data := sidecar.recv(65536):
                if self.lose and self.lose in data:
                    self.lose = None
                    break
                client.sendall(data)
                self.replies += data
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _forward(self, client, sidecar):
        with suppress(OSError):
            while data := client.recv(65536):
                sidecar.sendall(data)
        with suppress(OSError):
            sidecar.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
