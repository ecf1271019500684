import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { test } from "node:test";
import { create, fromBinary, fromJson } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { fromClaim } from "../src/dispatchable.js";
import {
  ClaimSchema,
  Client,
  compose,
  type Deliver,
  DenialReason,
  DenialSchema,
  Denied,
  EmailActionSchema,
  encode,
  fingerprint,
  Outcome,
  State,
  UnknownField,
} from "../src/index.js";

const { vectors, spellings, refused } = JSON.parse(readFileSync("../../proto/vectors.json", "utf8"));
const parse = (hex: string) => fromBinary(EmailActionSchema, Buffer.from(hex, "hex"));
const claim = (hex: string, fingerprint: string) =>
  fromClaim(undefined as never, create(ClaimSchema, { canonical: Buffer.from(hex, "hex"), fingerprint }), () => 0);

for (const vector of vectors) {
  test(`reproduces ${vector.name}`, () => {
    const action = fromJson(EmailActionSchema, vector.action);
    assert.equal(Buffer.from(encode(action)).toString("hex"), vector.canonical);
    assert.equal(fingerprint(action), vector.fingerprint);
    assert.equal(fingerprint(claim(vector.canonical, vector.fingerprint).action()), vector.fingerprint);
  });
}
for (const vector of spellings) {
  test(`reads ${vector.name}`, () => assert.equal(fingerprint(parse(vector.wire)), vector.fingerprint));
}
for (const vector of refused) {
  test(`refuses ${vector.name}`, () => assert.throws(() => claim(vector.wire, vector.fingerprint), UnknownField));
}

test("refuses a lone surrogate", () => {
  assert.throws(() => encode(create(EmailActionSchema, { subject: "\ud800" })), /subject/);
});

test("a denial says how long is left to wait", () => {
  assert.equal(new Denied(create(DenialSchema, { retryAfter: { seconds: 90n, nanos: 5e8 } })).retryAfterMs, 90_500);
  assert.equal(new Denied(create(DenialSchema)).retryAfterMs, 0);
});

test("compose refuses a field that an email lacks, and takes name and address apart", () => {
  const sender = { name: "Doe, Jane", address: "jane@Faß.example" };
  assert.equal(compose({ sender }).sender?.address, "jane@xn--fa-hia.example");
  assert.throws(() => compose({ sender, body: "Hi" } as never), /no field "body".*text/);
});

// The Python suite starts the sidecar, approves the vector "a plain email", and names its grant.
const grantId = process.env.SENDLATCH_TEST_GRANT ?? "";
test("against a sidecar", { skip: !grantId && "needs a sidecar; run `make test-all`" }, async (context) => {
  const client = new Client();
  context.after(() => client.close());
  await assert.rejects(client.consume(grantId, parse(refused[0].wire)), { reason: DenialReason.SCHEMA });

  const dispatchable = await client.consume(grantId, spellings[0].fingerprint);
  let sends = 0;
  const deliver: Deliver = async () => [Outcome.ACCEPTED, String(++sends)];
  assert.equal((await dispatchable.send(deliver)).state, State.SENT);
  await assert.rejects({ ...dispatchable }.send(deliver), /sent already/);
  assert.equal(sends, 1);
});

// The Python suite names the process of a sidecar that may be frozen.
const pid = Number(process.env.SENDLATCH_TEST_PID);
test("a watch fails on a dead connection", {
  skip: !pid && "needs a sidecar; run `make test-all`",
}, async (context) => {
  const client = new Client();
  context.after(() => client.close());
  const watch = client.gate.watch({}, { timeoutMs: 80_000 })[Symbol.asyncIterator]();
  await watch.next();
  process.kill(pid, "SIGSTOP");
  await assert.rejects(watch.next(), { code: Code.Unavailable });
});

test("a watch fails when a TLS handshake never ends", {
  skip: !pid && "slow; run `make test-all`",
}, async (context) => {
  const silent = createServer((socket) => socket.unref()).listen(0, "127.0.0.1");
  context.after(() => silent.close());
  await once(silent, "listening");
  const client = new Client({ target: `127.0.0.1:${(silent.address() as AddressInfo).port}`, tls: {} });
  await assert.rejects(client.gate.watch({})[Symbol.asyncIterator]().next(), { code: Code.Unavailable });
});

test("refuses a token that cannot be sent, without quoting it", () => {
  assert.throws(() => new Client({ target: "127.0.0.1:1", token: "a\nb" }), /^Error: The token has a line break/);
});

test("a signal or a close ends a call to a sidecar that is away", async () => {
  const client = new Client({ target: "./no-such.sock", token: "token", timeoutMs: 60_000 });
  await assert.rejects(client.wait("grant", { signal: AbortSignal.timeout(20) }));
  const waiting = client.wait("grant");
  client.close();
  await assert.rejects(waiting);
});

test("what protobuf would pass over is refused by name, before any call", async () => {
  const draft = { sender: "bot@acme.example", to: "ann@x.example" };
  const drafts: [object, RegExp][] = [
    [{ headers: { "List-Id": "<news.acme.example>" } }, /headers: expected an array/],
    [{ references: "<1@x.example>" }, /references: expected an array/],
    [{ attachments: [{ filename: "a.pdf", contentType: "application/pdf", path: "a.pdf" }] }, /no field "path"/],
    [{ attachments: [{ content: "text" }] }, /content: expected a Buffer/],
  ];
  for (const [more, cause] of drafts) assert.throws(() => compose({ ...draft, ...more }), cause);

  const client = new Client({ target: "./none.sock", token: "t", timeoutMs: 0 });
  const options: [object, RegExp][] = [
    [{ sent: true }, /no field "sent"/],
    [{ send: "false" }, /send: expected true or false/],
    [{ context: [{ text: "A note." }] }, /context: expected strings/],
  ];
  for (const [one, cause] of options) await assert.rejects(client.request(compose(draft), one), cause);
  await assert.rejects(client.wait("g", { timeout: 5 } as never), /no field "timeout"/);
  await assert.rejects(client.wait("g", 5 as never), /expected an object/);
  client.close();
});
