// An agent: asks the sidecar to send an email, and waits to hear what became of it.
import { Client, compose, State } from "../src/index.js";

const client = new Client();
const email = compose({
  sender: "Bot <bot@acme.example>",
  to: "team@acme.example",
  subject: "From TypeScript",
  text: "All green.",
  task: "weekly-summary",
});
const asked = await client.request(email, { send: true });
const grant = await client.wait(asked.id);
console.log(State[grant.state], grant.reason);
client.close();
