"""Which mailbox a grant goes by: chosen at its request, and looked for again until it is sent."""

from dataclasses import dataclass

from sendlatch.errors import Forbidden, NotConfigured
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.config.mailboxes import Barred
from sendlatch_sidecar.config.schema import Tenant
from sendlatch_sidecar.core.commands import Route, Way
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.gate.capacity import check_capacity


def need_mailer(tenant: Tenant, name: str) -> None:
    if not tenant.mail:
        raise NotConfigured(
            f"Tenant {name} has no mailer, so the sidecar cannot send for it. "
            f"Add [tenants.{name}.mail] to the configuration, or serve with --mail."
        )


def mailbox_for(tenant: Tenant, action: EmailAction, size: int) -> str:
    """Its name for the grant. Raises if there is none for this sender and actor, or it cannot carry the email."""
    need_mailer(tenant, action.tenant)
    mail = tenant.mailboxes.choose(action.sender.address, action.actor)
    check_capacity(mail, action, size)
    # The single table is simply the tenant's mailer, wherever it is pointed. Without a URL, the server is not known.
    return mail.name or (mail.label if mail.url and not tenant.has_single_table else "")


@dataclass(frozen=True)
class Router:
    tenant: Tenant
    #: The mailboxes that other sidecars on the store send through.
    elsewhere: frozenset[str]

    def __call__(self, record: Record) -> Route:
        shown = record.mailbox
        try:
            mail = self.tenant.mailboxes.choose(record.summary.sender, record.actor)
        except Barred as barred:
            return Route(Way.BARRED, str(barred).removeprefix("sender: "))
        except Forbidden:
            mail = None
        if mail and not (mail.url or mail.name):
            return Route(Way.ELSEWHERE)
        if mail and shown in ("", mail.label):
            return Route(Way.OPEN)
        if shown in self.elsewhere or (self.elsewhere and not shown):
            return Route(Way.ELSEWHERE)
        if mail:
            return Route(Way.MOVED, f"Its mailbox was {shown}, and is now {mail.label}.", mail.label)
        lack = f"Its mailbox {shown} no longer sends for its sender" if shown else "No mailbox sends for its sender"
        return Route(Way.GONE, f"{lack}, so it is held. Put that back in the configuration, or withdraw the email.")
