import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { create, fromBinary, fromJson } from "@bufbuild/protobuf";
import { fromClaim } from "../src/dispatchable.js";
import {
  ClaimSchema,
  Client,
  type Deliver,
  DenialReason,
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
