"""`serve`."""

import asyncio
import ctypes
import gc
import platform
import shlex
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch_sidecar.cli.options import DEFAULT_CONFIG, ConfigFile, MailUrl, StoreUrl, say

if TYPE_CHECKING:
    from sendlatch_sidecar.app import Serving
    from sendlatch_sidecar.config.schema import Config

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Half of the grace period in deploy/kubernetes. The other half is for the email in hand.
MAIL_SECONDS_AFTER_PRESTOP = 30


def serve(
    config: ConfigFile = DEFAULT_CONFIG,
    listen: Annotated[str | None, typer.Option(help="unix:PATH or HOST:PORT.")] = None,
    store: StoreUrl = None,
    mail: MailUrl = None,
    default_mail: Annotated[str | None, typer.Option(help="Like --mail, but only while no mailbox has a url.")] = None,
    smtp: Annotated[str | None, typer.Option(help="HOST:PORT on which to take mail from programs, or off.")] = None,
    web: Annotated[str | None, typer.Option(help="HOST:PORT for the review page, or off.")] = None,
    policy: Annotated[str | None, typer.Option(help="A file of rules.")] = None,
) -> None:
    """Run the sidecar until SIGTERM or Ctrl-C."""
    gc.disable()  # What is imported lives for good.
    import uvloop

    # structlog would load Rich, for tracebacks that are never logged, at a tenth of the memory and start-up time.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]

    from sendlatch_sidecar import logs
    from sendlatch_sidecar.app import running
    from sendlatch_sidecar.config import loading
    from sendlatch_sidecar.policy import Policy
    from sendlatch_sidecar.store import open_store

    gc.freeze()
    gc.enable()
    followed = loading.follow(
        config, listen=listen, store=store, mail=mail, default_mail=default_mail, smtp=smtp, web=web, policy=policy
    )
    loaded = followed.current
    rules = Policy.follow(loaded.policy)
    logs.configure(loaded.log_level)

    async def wind_down(stop_soon: asyncio.Event, serving: "Serving") -> None:
        await stop_soon.wait()
        logs.log.info("stopping soon", mail_seconds=MAIL_SECONDS_AFTER_PRESTOP)
        await asyncio.sleep(MAIL_SECONDS_AFTER_PRESTOP)
        serving.finish_mail()
        logs.log.info("no more mail is started")

    async def until_signalled() -> None:
        loop, stop, stop_soon = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(signal.SIGUSR1, stop_soon.set)
        with closing(open_store(loaded.store, **loaded.postgres.model_dump())) as opened:
            async with running(followed, rules, opened) as serving:
                _tune()
                logs.log.info("serving", target=serving.target, page=serving.public_url, smtp=serving.smtp)
                _say_what_next(config, loaded, serving)
                winding_down = asyncio.create_task(wind_down(stop_soon, serving))
                await stop.wait()
                winding_down.cancel()
                logs.log.info("draining")
        logs.log.info("stopped")

    uvloop.run(until_signalled())


def _tune() -> None:
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread keeps the memory of the largest email that it has handled.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 256 * 1024)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)  # Or each batch would give its memory back and fault it in again.
    gc.freeze()  # What was made at start-up lives for good, and need not be scanned again.
    gc.set_threshold(10_000, 10, 10)
    # How long work on one large email can keep a small call waiting, each time. With less, the writer would be
    # interrupted while it decides a group of commands.
    sys.setswitchinterval(0.002)


def _say_what_next(config: Path, loaded: "Config", serving: "Serving") -> None:
    program = Path(sys.argv[0])
    command = shlex.quote(str(program)) if program.name == "sendlatch" and not program.is_absolute() else "sendlatch"

    def token(role: str) -> str:
        saved = config.with_name(f"{role}.token")
        return (
            f"SENDLATCH_TOKEN_FILE={shlex.quote(str(saved))}"
            if saved.exists()
            else f"SENDLATCH_TOKEN=<the {role}'s token>"
        )

    sample = Path("docs/examples/hello.eml")
    email = sample if sample.exists() else "FILE.eml"
    send = " --send" if loaded.tenant("default").mail else ""
    for url in sorted({one.url for tenant in loaded.tenants.values() for one in tenant.mail}):
        if url.startswith("maildir:"):
            say(f"\nEmail that is sent to {url} is saved there, and reaches nobody.")
    say(f"\nsendlatch is serving. In another terminal:\n\n  export SENDLATCH_TARGET={shlex.quote(serving.target)}")
    say(f"  export SENDLATCH_CONFIG={shlex.quote(str(config.absolute()))}\n")
    say(f"  # Ask, as the agent\n  {token('agent')} {command} request {email}{send}\n")
    if serving.smtp:
        say(f"  # Or have any program send by SMTP to {serving.smtp}, with the agent's token as its password\n")
    say(f"  # Decide, as the reviewer\n  {token('reviewer')} {command} review\n")
    if serving.public_url:
        say(f"  # Or get a link that signs you in at {serving.public_url}")
        say(f"  {token('reviewer')} {command} login-link\n")
    sys.stdout.flush()
