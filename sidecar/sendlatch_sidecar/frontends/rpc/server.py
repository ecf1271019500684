"""The listeners, with standard health and reflection."""

import asyncio
import fcntl
import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sendlatch._wire.connection import read_secret
from sendlatch.errors import NotConfigured
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.frontends.rpc.handlers import SERVICES, handlers
from sendlatch_sidecar.gate import UNREAD_BYTES, Gate, Monitor
from sendlatch_sidecar.review.faults import Fault


class RpcServer:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._held = ExitStack()
        self._server = grpc.aio.server(
            options=[
                # Room above the limit, so that an email just over it gets an error that names the limit.
                ("grpc.max_receive_message_length", config.limits.action_bytes + 2**20),
                # Otherwise a second sidecar would silently share the port.
                ("grpc.so_reuseport", 0),
                # Otherwise gRPC buffers megabytes of each call before the gate has seen its token.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", UNREAD_BYTES),
                ("grpc.http2.max_frame_size", 2**20),
                # A small message must not unpack into a large one.
                ("grpc.compression_enabled_algorithms_bitset", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
                # Nothing serves these statistics, and each call would pay for them.
                ("grpc.enable_channelz", 0),
                ("grpc.server.max_pending_requests", 10_000),
                ("grpc.server.max_pending_requests_hard_limit", 20_000),
            ],
        )
        self._health: Any = health.aio.HealthServicer()
        self._announcing: asyncio.Task[None] | None = None

    def listen(self, target: str, mode: int) -> str:
        """Returns the target, with the port that was chosen if it was 0."""
        try:
            if target.startswith("unix:"):
                self._listen_on_socket(Path(target.removeprefix("unix:")), mode)
                return target
            host, _, port = target.rpartition(":")
            # gRPC is content with any one of a name's addresses, and does not say why it failed.
            for family, _, _, _, address in socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[:1]:
                socket.create_server(address[:2], family=family).close()
            if tls := self._config.tls:
                key, cert, ca = (
                    read_secret(p, "TLS file").encode() if p else b"" for p in (tls.key, tls.cert, tls.client_ca)
                )
                credentials = grpc.ssl_server_credentials([(key, cert)], ca or None, require_client_auth=bool(ca))
                return f"{host}:{self._server.add_secure_port(target, credentials)}"
            return f"{host}:{self._server.add_insecure_port(target)}"
        except BlockingIOError:
            raise NotConfigured(f"Another sidecar is serving on {target} already.") from None
        except OSError as error:
            raise NotConfigured(f"Cannot listen on {target}: {error.strerror}.") from error
        except RuntimeError:
            raise NotConfigured(f"Cannot listen on {target}. Check the path or port, and the TLS files.") from None

    def _listen_on_socket(self, path: Path, mode: int) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # gRPC would take over the path of a socket that is in use. The kernel frees this lock after a crash.
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        self._held.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._server.add_insecure_port(f"unix:{path}")
        path.chmod(mode)

    async def start(self, gate: Gate) -> None:
        def health_changed() -> None:
            self._announcing = asyncio.create_task(self._announce(gate.monitor))

        self._server.add_generic_rpc_handlers(handlers(gate))  # First, since each call tries the services in order.
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [service.full_name for service in SERVICES]
        reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        gate.monitor.on_health(health_changed)
        await self._announce(gate.monitor)
        await self._server.start()

    async def drain(self) -> None:
        await self._health.enter_graceful_shutdown()

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)
        self._held.close()

    async def _announce(self, monitor: Monitor) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *(service.full_name for service in SERVICES)):
            await self._health.set(name, statuses.SERVING if monitor.store_works else statuses.NOT_SERVING)
        for fault in Fault:
            await self._health.set(fault.check, statuses.NOT_SERVING if fault in monitor.faults else statuses.SERVING)
