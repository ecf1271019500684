"""The `sendlatch` command."""

import os
import sys


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its own messages repeat ours, less clearly.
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
