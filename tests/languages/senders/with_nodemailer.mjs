import { readFileSync } from "node:fs";
import nodemailer from "nodemailer";

const { PORT, TOKEN } = process.env;
const transport = nodemailer.createTransport({ host: "127.0.0.1", port: PORT, auth: { user: "agent", pass: TOKEN } });
const sent = await transport.sendMail({
  from: "Zoë <bot@acme.example>",
  to: '"Müller, Hans" <hans@customer.example>',
  bcc: "archive@acme.example",
  subject: "Prüfbericht",
  text: "See you.\n.\nZoë",
  attachments: [{ path: "données.xlsx" }],
  icalEvent: { method: "REQUEST", content: readFileSync("invite.ics") },
});
console.log(sent.messageId);
