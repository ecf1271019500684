"""grpcio's ceiling: an empty unary call on grpc.aio and uvloop."""

import sys

import grpc
import uvloop


async def echo(request, _):
    return request


async def serve(target):
    handler = grpc.method_handlers_generic_handler("bench.Echo", {"Echo": grpc.unary_unary_rpc_method_handler(echo)})
    server = grpc.aio.server(handlers=[handler])
    server.add_insecure_port(target)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
