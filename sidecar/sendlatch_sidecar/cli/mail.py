"""`mail test`."""

from contextlib import closing

import typer

from sendlatch.errors import NotConfigured, SendlatchError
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


def test(
    config: ConfigFile = DEFAULT_CONFIG,
    mail: MailUrl = None,
    tenant: TenantName = "",
    as_json: AsJson = False,
) -> None:
    """Connect and log in with each tenant's mail settings. Nothing is sent."""
    from sendlatch_sidecar.workers.mailer import Guarded

    results = []
    for name, one in load_config(config, mail=mail).tenants.items():
        for box in (box for box in one.mail if box.url and tenant in ("", name)):
            try:
                with closing(Guarded(box)) as transport:
                    transport.open()
                ok, detail = (
                    True,
                    f"{box.url} works. It may send as {', '.join(box.allowed_senders)}.",
                )
            except SendlatchError as error:
                ok, detail = False, str(error)
            results.append({"tenant": name, "ok": ok, "detail": detail})
    if not results:
        raise NotConfigured(
            f"{config} has no mail settings to test. Add [tenants.{tenant or 'default'}.mail], or give --mail."
        )
    say_json(results) if as_json else say("\n".join(f"{result['tenant']}: {result['detail']}" for result in results))
    raise typer.Exit(not all(result["ok"] for result in results))
