"""Commands that read and decide grants."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sendlatch import Grant, State, from_eml
from sendlatch._message import times
from sendlatch.errors import Invalid, Stale
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest
from sendlatch_sidecar.cli.history import AsCsv, Since, Until, one_format, say_csv
from sendlatch_sidecar.cli.ids import whole_id
from sendlatch_sidecar.cli.options import Actor, AsJson, GrantId, Task, TenantName, connect, say, say_json

Reason = Annotated[str, typer.Option(help="Shown to the agent.")]


def _tell(grant: Grant, as_json: bool) -> None:
    from sendlatch_sidecar.cli import display, formats

    if as_json:
        say_json(formats.as_json(grant))
    else:
        display.print_outcome(grant)


def _seconds(span: str, option: str) -> float | None:
    if not span:
        return None
    from sendlatch_sidecar.core.spans import SECOND, parse_span

    try:
        return parse_span(span) / SECOND
    except ValueError as error:
        raise Invalid(f"{option}: {error}.") from None


def request(
    file: Annotated[Path, typer.Argument(metavar="FILE.eml", help="A saved message, or - for standard input.")],
    task: Task = "",
    send: Annotated[bool, typer.Option("--send", help="Have the sidecar's mailer send it on approval.")] = False,
    key: Annotated[str, typer.Option(help="The same key gives the same grant. Use a new one to send it again.")] = "",
    note: Annotated[str, typer.Option(help="Words for the reviewer.")] = "",
    context: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.eml", help="An email for the reviewer to read. It is not sent. May be repeated."),
    ] = None,
    context_text: Annotated[list[str] | None, typer.Option(help="Text for the reviewer, in the same way.")] = None,
    revises: Annotated[str, typer.Option(metavar="GRANT", help="The grant that this is a redraft of.")] = "",
    send_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Send it no sooner than this, such as 2030-01-07T09:00+01:00.")
    ] = None,
    sender: Annotated[str, typer.Option(help="Replaces the message's From.")] = "",
    wait: Annotated[
        str, typer.Option(help="Wait this long, such as 30s. Exits 1 unless it is then sent, scheduled or approved.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Ask for an email to be approved, as an agent."""
    timeout, when = _seconds(wait, "--wait"), None if send_at is None else times.parse(send_at, "--send-at")
    saved = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    action = from_eml(saved, task=task, **{"sender": sender} if sender else {})
    with connect() as client:
        items: list[Path | str] = [*(context or ()), *(context_text or ())]
        earlier = whole_id(client, revises) if revises else None
        grant = client.request(action, key=key, note=note, send=send, context=items, revises=earlier, send_at=when)
        if grant.duplicate and not as_json:
            say("This email was requested before. To ask again, give a new --key.")
        if timeout:
            was_duplicate, grant = grant.duplicate, client.wait(grant.id, timeout)
            grant.duplicate = was_duplicate
    _tell(grant, as_json)
    raise typer.Exit(bool(wait) and not grant.scheduled and grant.state is not (State.SENT if send else State.APPROVED))


def list_(
    state: Annotated[
        list[str] | None, typer.Option(help="Only this state, such as pending or uncertain. May be repeated.")
    ] = None,
    task: Task = "",
    actor: Actor = "",
    tenant: TenantName = "",
    search: Annotated[str, typer.Option(help="Words in the subject, bodies, addresses, filenames or ids.")] = "",
    since: Since = "",
    until: Until = "",
    approved_by: Annotated[str, typer.Option(metavar="NAME", help="Only those that this reviewer approved.")] = "",
    limit: Annotated[
        int | None, typer.Option(min=0, help="At most this many; 0 for all. Default: 100, or all with --csv.")
    ] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List grants, newest first. With dates, those that were requested, approved or sent between them."""
    from sendlatch._wire import periods
    from sendlatch_sidecar.cli import display, formats

    one_format(json=as_json, csv=as_csv)
    period, limit = periods.period(since, until), (0 if as_csv else 100) if limit is None else limit
    with connect() as client:
        grants = client.list(
            states=state or (),
            task=task,
            actor=actor,
            tenant=tenant,
            search=search,
            since=since,
            until=until,
            approved_by=approved_by,
            limit=limit + 1 if limit else None,
        )
        shown = grants[: limit or None]
        table = list(formats.as_table(shown)) if as_csv else []
    if as_json:
        say_json([formats.as_json(grant) for grant in shown])
    elif as_csv:
        say_csv(table)
    else:
        if period:
            typer.echo(f"Requested, approved or sent {periods.period_in_words(period)}:", err=True)
        for grant in shown:
            display.print_row(grant)
    if len(grants) > len(shown) or not (grants or as_json or as_csv):
        typer.echo("There are more. Narrow the list, or give --limit 0." if grants else "No grants.", err=True)


def show(
    grant_id: GrantId,
    source: Annotated[bool, typer.Option("--source", help="Show the HTML's source.")] = False,
    eml: Annotated[bool, typer.Option("--eml", help="Print the email as it was sent, with a Bcc header.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a grant and everything that its email will send."""
    from sendlatch_sidecar.cli import background, formats

    one_format(json=as_json, eml=eml)
    with connect() as client:
        grant = client.get(whole_id(client, grant_id), context=not eml)
        if eml:
            return formats.print_eml(grant)
        return say_json(formats.as_json(grant)) if as_json else background.print_in_full(client, grant, source)


def approve(
    grant_id: GrantId,
    fingerprint: Annotated[
        str, typer.Option(help="As `show` printed it. Without it, the email is shown and you are asked.")
    ] = "",
    ttl: Annotated[str, typer.Option(help="How long the approval lasts, such as 10m.")] = "",
    possibly_sent: Annotated[
        bool, typer.Option("--possibly-sent", help="With --fingerprint: `show` said that it may have been sent.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Approve one exact email."""
    seconds = _seconds(ttl, "--ttl")
    with connect() as client:
        grant_id = whole_id(client, grant_id)
        if not fingerprint:
            from sendlatch_sidecar.cli.background import print_in_full
            from sendlatch_sidecar.cli.prompts import agree_or_abort, dangers_understood
            from sendlatch_sidecar.cli.rights import need_reviewer

            need_reviewer(client)
            grant = client.get(grant_id)
            if as_json or not sys.stdin.isatty():
                raise Invalid("Read the email with `sendlatch show`, and quote its --fingerprint.")
            print_in_full(client, grant)
            agree_or_abort("\nApprove this email?")
            if not dangers_understood(grant):
                raise typer.Exit(1)
            fingerprint, possibly_sent = grant.fingerprint, grant.possibly_sent
        try:
            _tell(client.approve(grant_id, fingerprint.strip().lower(), seconds, possibly_sent=possibly_sent), as_json)
        except Stale as error:
            if error.grant and error.grant.state is State.PENDING and error.grant.possibly_sent and not possibly_sent:
                raise Stale(f"{error} To risk a second copy, add --possibly-sent.") from None
            raise


def reject(grant_id: GrantId, reason: Reason = "", as_json: AsJson = False) -> None:
    """Refuse a pending email."""
    with connect() as client:
        _tell(client.reject(whole_id(client, grant_id), reason), as_json)


def request_changes(
    grant_id: GrantId,
    feedback: Annotated[str, typer.Argument(help="What the agent should change.")],
    as_json: AsJson = False,
) -> None:
    """End a pending email, and ask its agent for a redraft."""
    with connect() as client:
        _tell(client.request_changes(whole_id(client, grant_id), feedback), as_json)


def revoke(
    grant_id: Annotated[
        str, typer.Argument(metavar="[GRANT]", help="One grant. Or name a task, actor or tenant.")
    ] = "",
    task: Task = "",
    actor: Actor = "",
    tenant: TenantName = "",
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Withdraw one grant, or every live grant of a task, actor or tenant."""
    if bool(grant_id) == bool(task or actor or tenant):
        raise Invalid("Name either one grant, or a --task, --actor or --tenant.")
    with connect() as client:
        if grant_id:
            _tell(grant := client.revoke(whole_id(client, grant_id), reason), as_json)
            if grant.state is State.SENT:
                raise Stale("Too late: it has been sent.")
            return
        done = client.revoke_all(task=task, actor=actor, tenant=tenant, reason=reason)
        if as_json:
            say_json(done._asdict())
        else:
            say("\n".join([f"Revoked {done.revoked}.", *(f"It may be too late for {late}." for late in done.too_late)]))
        if not actor:
            from sendlatch_sidecar.cli.rights import tell_limits

            tell_limits(client)  # Last, since a failure of its call must not hide what was revoked.


def resolve(
    grant_id: GrantId,
    finding: Annotated[str, typer.Argument(help="arrived, give-up or send-again.")],
    claim: Annotated[
        int | None,
        typer.Option(help="The claim that `show` printed. Needed to send again after several tries."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Settle an uncertain send, after looking for its X-Sendlatch-Id and its Message-ID at the mail server."""
    with connect() as client:
        grant_id = whole_id(client, grant_id)
        if claim is None:
            grant = client.get(grant_id)
            claim = grant.claim
            # Repeated blindly, this would meet the next uncertain claim and risk a third copy.
            if finding.lower().replace("_", "-") == "send-again" and grant.state is State.UNCERTAIN and claim > 1:
                raise Invalid(f"This grant has been tried {claim} times. To risk one more copy, add --claim {claim}.")
        _tell(client.resolve(grant_id, finding, claim), as_json)


def login_link(
    qr: Annotated[bool | None, typer.Option(help="Show it as a QR code too. Default: on a terminal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a link that signs you in to the review page once, within ten minutes."""
    with connect() as client:
        url = client.call(CreateLoginLinkRequest()).url
    if as_json:
        return say_json({"url": url})
    if qr or (qr is None and sys.stdout.isatty()):
        import segno

        segno.make(url).terminal(compact=True)
    return say(url)
