"""`health` and `prestop`: what an orchestrator runs beside a sidecar."""

import os
import signal
import socket
import struct
import sys
from typing import Annotated

import typer

from sendlatch.errors import NotConfigured, Unavailable
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.cli.serve import MAIL_SECONDS_AFTER_PRESTOP


def health(
    target: Annotated[str | None, typer.Option(help="Default: SENDLATCH_TARGET.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds.")] = 2.0,
    ready: Annotated[
        bool, typer.Option("--ready", help="Ask only whether it can take calls, as a probe does.")
    ] = False,
) -> None:
    """Exit 0 if the sidecar is serving and nothing is wrong with it, and else say what is. It needs no token."""
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
    from grpc_health.v1.health_pb2_grpc import HealthStub

    from sendlatch._wire.connection import Connection
    from sendlatch_sidecar.review.faults import Fault

    connection = Connection.configured(target)
    with connection.open(grpc) as channel:

        def fails(check: str) -> bool:
            try:
                status = HealthStub(channel).Check(HealthCheckRequest(service=check), timeout=timeout).status
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.NOT_FOUND:  # A sidecar of another release has other checks.
                    return False
                raise Unavailable(f"No answer from a sidecar at {connection.target}.") from None
            return bool(status != HealthCheckResponse.SERVING)

        if fails(""):
            raise Unavailable("NOT_SERVING: the sidecar is stopping, or its store is failing. Its log says which.")
        if faults := [] if ready else [fault.words for fault in Fault if fails(fault.check)]:
            raise Unavailable("\n".join(["DEGRADED: the sidecar takes calls, and its log has more on this.", *faults]))
    say("SERVING")


def prestop(target: Annotated[str | None, typer.Option(help="unix:PATH. Default: SENDLATCH_TARGET.")] = None) -> None:
    """Warn the sidecar that it may be killed in a minute. It takes calls, and after 30 seconds starts no email."""
    from sendlatch._wire.connection import Connection

    target = Connection.configured(target).target
    if not target.startswith("unix:") or sys.platform != "linux":
        raise NotConfigured("This needs Linux and a unix: target. Otherwise, send the sidecar SIGUSR1.")
    # A signal and not a call, so that an agent, which is another user, cannot stop the mail.
    try:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(target.removeprefix("unix:"))
            (pid,) = struct.unpack("i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("i")))
        if not pid:
            raise NotConfigured("The sidecar is in another container. Run this in its own.")
        os.kill(pid, signal.SIGUSR1)
    except OSError as error:
        raise Unavailable(f"Cannot warn a sidecar at {target}: {error.strerror}.") from None
    say(f"The sidecar will start no email after {MAIL_SECONDS_AFTER_PRESTOP} seconds.")
