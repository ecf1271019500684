"""`demo`: a real sidecar and a real SMTP server, on this machine alone."""

import typer

from sendlatch import Denied, EmailAction, compose


def demo() -> None:
    """See an approved email go out once, and a changed one denied."""
    import smtplib

    from sendlatch.adapter import EmailAdapter
    from sendlatch.testing import LocalGate, LocalSmtp

    def draft(to: str) -> EmailAction:
        return compose(
            sender="Bot <bot@acme.example>", to=to, subject="Week 1", text="All green.", task="weekly-summary"
        )

    def step(title: str, *lines: str, good: bool = True) -> None:
        typer.secho(f"\n{title}", bold=True)
        for line in lines[:-1]:
            typer.echo(f"   {line}")
        typer.secho(f"   {lines[-1]}", fg="green" if good else "red")

    shown, changed = draft("team@acme.example"), draft("rival@elsewhere.example")
    typer.echo('A reviewer approves "Week 1" to team@acme.example, for the task weekly-summary.')
    typer.echo("Then the agent changes the recipient to rival@elsewhere.example.")

    with LocalSmtp() as smtp:
        approved_tasks = {shown.task}
        if changed.task in approved_tasks:
            with smtplib.SMTP("127.0.0.1", smtp.port, "localhost") as ungated:
                ungated.sendmail(
                    changed.sender.address,
                    changed.to[0].address,
                    f"Subject: {changed.subject}\r\n\r\n{changed.text}",
                )
        step(
            "1. Without sendlatch: a check that remembers the task's name",
            "The name still matches.",
            f"The mail server received it for {', '.join(smtp.received[0].recipients)}.",
            good=False,
        )

    with LocalSmtp() as smtp, LocalGate() as gate, EmailAdapter(gate.adapter, smtp.url) as adapter:

        def attempt(action: EmailAction) -> str:
            try:
                return f"The grant is {adapter.send(grant.id, action).state.name}."
            except Denied as denied:
                return f"Denied. {denied}"

        def inbox() -> str:
            arrivals = "; ".join(
                f'"{mail.message["Subject"]}" for {", ".join(mail.recipients)}' for mail in smtp.received
            )
            return f"The mail server has {len(smtp.received)}{arrivals and ': '}{arrivals}."

        grant = gate.agent.request(shown)
        gate.reviewer.approve(grant.id, grant.fingerprint)
        tied = f"The yes is tied to the fingerprint {grant.fingerprint[:16]}..."
        step("2. With sendlatch: the changed email", tied, attempt(changed), inbox())
        step("3. The exact email that was approved", attempt(shown), inbox())
        step("4. The same email once more", attempt(shown), inbox())
