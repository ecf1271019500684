"""Binding a front end's TCP port."""

import socket

from sendlatch.errors import NotConfigured


def listening_on(address: str, purpose: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        raise NotConfigured(f"Cannot {purpose} on {address}: {error.strerror}.") from error
