import socket

from sendlatch.testing import free_port


def test_a_free_port_is_given_once_and_can_be_listened_on():
    ports = [free_port() for _ in range(400)]
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
