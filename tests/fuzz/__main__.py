"""`make fuzz`: one target under atheris, for a bounded time. An input that fails is saved, and can be given back."""

import argparse
import sys
from pathlib import Path

import atheris

COVERED = ["sendlatch", "sendlatch_sidecar", "tinycss2", "aiosmtpd"]

with atheris.instrument_imports(include=COVERED):
    from tests.fuzz.targets import TARGETS, TOKENS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0, help="0 picks one")
    parser.add_argument("--folder", type=Path, default=Path(".local/fuzz"), help="keeps the inputs that it finds")
    parser.add_argument("--input", type=Path, help="run only this")
    options = parser.parse_args()
    run, seeds = TARGETS[options.target]
    if options.input:
        return run(options.input.read_bytes())

    inputs = options.folder / options.target
    inputs.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (inputs / f"seed-{number}").write_bytes(seed)
        # A library that loads on first use must do so now, to be instrumented.
        with atheris.instrument_imports(include=COVERED):
            run(seed)
    tokens = options.folder / "tokens"
    tokens.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in token.encode()) + '"\n' for token in TOKENS))
    flags = {"max_total_time": options.seconds, "seed": options.seed, "dict": tokens, "max_len": 8192, "timeout": 60}
    flags |= {"rss_limit_mb": 1024, "artifact_prefix": f"{inputs}-", "verbosity": 0, "print_final_stats": 1}
    atheris.Setup([sys.argv[0], str(inputs), *(f"-{name}={value}" for name, value in flags.items())], run)
    return atheris.Fuzz()


if __name__ == "__main__":
    main()
