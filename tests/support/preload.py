"""The first import of the process that `forked` commands are copies of."""

import os

# The command sets this itself, but gRPC reads it when imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
