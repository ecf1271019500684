import os
from pathlib import Path

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, make_msgid

settings.configure(
    EMAIL_HOST="127.0.0.1",
    EMAIL_PORT=int(os.environ["PORT"]),
    EMAIL_HOST_USER="agent",
    EMAIL_HOST_PASSWORD=os.environ["TOKEN"],
)
mail = EmailMultiAlternatives(
    "Prüfbericht",
    "See you.\n.\nZoë",
    "Zoë <bot@acme.example>",
    ['"Müller, Hans" <hans@customer.example>'],
    bcc=["archive@acme.example"],
    headers={"Message-ID": make_msgid(domain="app")},
)
mail.attach_alternative(Path("invite.ics").read_text(), "text/calendar")
mail.attach_file("données.xlsx")
mail.send()
print(mail.extra_headers["Message-ID"])
