import os
import smtplib
from email.message import EmailMessage
from email.utils import make_msgid
from pathlib import Path

mail = EmailMessage()
mail["From"], mail["To"] = "Zoë <bot@acme.example>", '"Müller, Hans" <hans@customer.example>'
mail["Bcc"], mail["Subject"], mail["Message-ID"] = "archive@acme.example", "Prüfbericht", make_msgid(domain="app")
mail.set_content("See you.\n.\nZoë")
mail.add_alternative(Path("invite.ics").read_text(), subtype="calendar", params={"method": "REQUEST"})
mail.add_attachment(Path("données.xlsx").read_bytes(), "application", "octet-stream", filename="données.xlsx")
with smtplib.SMTP("127.0.0.1", int(os.environ["PORT"])) as server:
    server.login("agent", os.environ["TOKEN"])
    server.send_message(mail)
print(mail["Message-ID"])
