"""The `sendlatch` command."""

import gc
import os
import sys


def main() -> None:
    gc.set_threshold(200_000)  # Imports make much, and little of it is garbage.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its own messages repeat ours, less clearly.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # One could record the configuration, with its passwords.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from sendlatch.errors import SendlatchError, missing_extra

    try:
        try:
            from sendlatch_sidecar.cli import run

            run(sys.argv[1:])
        except ModuleNotFoundError as error:
            raise missing_extra("sidecar", error) from None
    except (SendlatchError, OSError) as error:
        from sendlatch_sidecar.screening.characters import visible

        problem = (
            f"Cannot use {error.filename}: {error.strerror}."
            if isinstance(error, OSError) and error.filename
            else error
        )
        sys.exit(f"error: {visible(str(problem))}")


if __name__ == "__main__":
    main()
