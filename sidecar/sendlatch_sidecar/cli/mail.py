"""`mail test` and `mail login`."""

import os
import sys
import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch._message import addresses
from sendlatch.errors import Invalid, NotConfigured, SendlatchError
from sendlatch_sidecar.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigFile,
    MailUrl,
    TenantName,
    load_config,
    say,
    say_json,
)
from sendlatch_sidecar.core.principal import Role

if TYPE_CHECKING:
    from sendlatch.adapter.oauth.login import Login
    from sendlatch_sidecar.config.mail import Mail
    from sendlatch_sidecar.config.schema import Config

_LOGIN_SECONDS = 600
_BASE64_GROWTH = 1.37

Mailbox = Annotated[
    str, typer.Argument(metavar="MAILBOX", help="Its name, or an address that it sends from.", show_default=False)
]


def test(
    mailbox: Mailbox = "",
    config: ConfigFile = DEFAULT_CONFIG,
    mail: MailUrl = None,
    tenant: TenantName = "",
    sender: Annotated[str, typer.Option("--from", help="Try this sender. Default: the mailbox's own.")] = "",
    recipient: Annotated[str, typer.Option("--to", help="Try this recipient. Default: the sender.")] = "",
    as_json: AsJson = False,
) -> None:
    """Connect to each mailbox, log in, and offer a sender and a recipient. Nothing is sent."""
    sender, recipient = _address(sender, "--from"), _address(recipient, "--to")
    settings = load_config(config, mail=mail)
    found = _mailboxes(settings, tenant, mailbox or sender)
    if not found:
        raise NotConfigured(
            f"{config} has no mail settings to test. Add [tenants.{tenant or 'default'}.mail], or give --mail."
        )
    results = []
    for name, one in found:
        try:
            ok, detail = True, _try(one, sender, recipient, settings, name)
        except SendlatchError as error:
            ok, detail = False, str(error)
        results.append({"tenant": name, "mailbox": one.label, "ok": ok, "detail": detail})
        if not as_json:
            say(f"{name}: {one.label}: {detail}")
    if as_json:
        say_json(results)
    raise typer.Exit(not all(result["ok"] for result in results))


def login(
    mailbox: Mailbox = "",
    config: ConfigFile = DEFAULT_CONFIG,
    tenant: TenantName = "",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where the browser comes back to. Default: any.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, besides printing its address.")] = True,
) -> None:
    """Get a mailbox's refresh token through the browser. A running sidecar picks it up."""
    from sendlatch.adapter.oauth import tokens_for

    found = [
        (name, one, oauth)
        for name, one in _mailboxes(load_config(config), tenant, mailbox)
        if (oauth := one.oauth_settings) and oauth.refresh_token_file
    ]
    if not found:
        raise NotConfigured(f"No such mailbox in {config} has oauth.refresh_token_file, where a login is kept.")
    if len({oauth for _, _, oauth in found}) > 1:
        choices = "; ".join(f"{one.label} (--tenant {name})" for name, one, _ in found)
        raise Invalid(f"Name the mailbox to sign in to, or one of its senders: {choices}.")
    _, one, oauth = found[0]
    tokens_for(oauth, one.ca_file)  # Says so if the extra is missing.
    from sendlatch.adapter.oauth.login import Login

    with Login(oauth, one.login, port, one.ca_file) as waiting:
        say(f"Sign in as {one.login or 'the owner of ' + one.label} at\n\n{waiting.url}\n")
        say("If the browser is on another machine, it will end on a page that does not load. Paste that address here.")
        sys.stdout.flush()
        threading.Thread(target=_offer_what_is_pasted, args=[waiting], daemon=True).start()
        if browser:
            threading.Thread(target=_open_in_browser, args=[waiting.url], daemon=True).start()
        waiting.finish(_LOGIN_SECONDS)
    say(f"Saved the refresh token in {oauth.refresh_token_file}.")


def _mailboxes(config: "Config", tenant: str, wanted: str) -> list[tuple[str, "Mail"]]:
    found = [(name, one) for name, its in config.tenants.items() if tenant in ("", name) for one in its.mail if one.url]
    if not (wanted and found):
        return found
    alike = [(name, one) for name, one in found if one.label.casefold() == wanted.casefold()]
    named = [(name, one) for name, one in alike if one.label == wanted] or alike
    chosen = named or [(name, one) for name, one in found if one in config.tenants[name].mailboxes.of(wanted)]
    if not chosen:
        labels = "; ".join(one.label for _, one in found)
        raise Invalid(f"No mailbox is called {wanted}, or sends as that. The mailboxes are: {labels}.")
    return chosen


def _address(text: str, flag: str) -> str:
    boxes = addresses.parse(text, flag)
    if len(boxes) > 1:
        raise Invalid(f"{flag}: give one address.")
    return boxes[0].address if boxes else ""


def _try(mail: "Mail", sender: str, recipient: str, config: "Config", tenant: str) -> str:
    from sendlatch_sidecar.config.doubts import NO_LOGIN
    from sendlatch_sidecar.workers.mailer import GuardedTransport

    senders = [sender] if sender else mail.own_addresses or mail.known_senders
    try:
        with closing(GuardedTransport(mail)) as transport:
            for one in senders or [mail.likely_sender]:
                mail.check_keeps(one)
                transport.check_envelope(one, recipient or one)
            taken = transport.max_bytes
    except SendlatchError as error:
        if mail.ignores_password:
            hint = NO_LOGIN
        elif not senders and mail.likely_sender in str(error):
            hint = "That address is a guess: --from and --to try others."
        else:
            raise
        raise SendlatchError(f"{str(error).rstrip('. ')}. {hint}") from None
    said = f"{mail.url} works. It may send as {', '.join(mail.own_addresses or mail.allowed_senders)}."
    if mail.ignores_password:
        said += f" {NO_LOGIN}"
    if mail.oauth and mail.provider.api_name:
        said += " It has a token and reaches the server. Only sending can show that the token may send."
    if taken and taken < (mail.capacity[1] or config.limits.action_bytes * _BASE64_GROWTH):
        said += f" The server takes {taken} bytes. Set max_bytes = {taken}, or a larger email fails after its review."
    agents = [one.name for one in config.principals if Role.AGENT in one.roles and tenant in one.tenants]
    if agents and not any(map(mail.admits, agents)):
        said += f" Its actors, {', '.join(mail.actors)}, match no agent of this tenant."
    return said


def _offer_what_is_pasted(waiting: "Login") -> None:
    # Unbuffered, since a thread that still holds the lock of sys.stdin would abort the interpreter at its exit.
    with suppress(OSError), os.fdopen(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            if line.strip() and not waiting.offer(line.decode(errors="replace")):
                say("That is not the address that this sign-in ended on. Paste all of it.")


def _open_in_browser(url: str) -> None:
    import webbrowser

    # Without a display, a text browser would take over the terminal.
    if sys.platform != "linux" or {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        webbrowser.open(url)
