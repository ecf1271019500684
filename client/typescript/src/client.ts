import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { SecureContextOptions } from "node:tls";
import { Code, ConnectError, createClient, type Interceptor, type Client as Rpc } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { type Dispatchable, fromClaim, RETRY_MS, stopwatch } from "./dispatchable.js";
import type { EmailAction } from "./gen/sendlatch/v1/action_pb.js";
import { type Denial, DenialReason, GateService } from "./gen/sendlatch/v1/gate_pb.js";
import { Sessions } from "./sessions.js";

export interface ClientOptions {
  /** unix:PATH or HOST:PORT. Default: SENDLATCH_TARGET. */
  target?: string;
  /** Default: SENDLATCH_TOKEN, or the file that SENDLATCH_TOKEN_FILE names. */
  token?: string;
  /** Default: SENDLATCH_TLS_CA, _CERT and _KEY; without them, no TLS to a socket or loopback. */
  tls?: SecureContextOptions;
  /** How long a call keeps trying a sidecar that is away or busy. Default: 10,000. */
  timeoutMs?: number;
}

/** Consume gave nothing to send. The grant is not spent by a denial. */
export class Denied extends Error {
  readonly reason: DenialReason;
  readonly changedFields: string[];

  constructor(denial?: Denial) {
    const reason = denial?.reason ?? DenialReason.UNSPECIFIED;
    super(`${DenialReason[reason]}: ${denial?.message}`);
    this.reason = reason;
    this.changedFields = denial?.changedFields ?? [];
  }
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\]):\d+$/;
// How a connection that breaks in the middle of a call is reported.
const BROKEN = [Code.Unavailable, Code.Aborted, Code.Canceled, Code.Internal];

function tlsFromEnvironment(): SecureContextOptions | undefined {
  const paths = ["CA", "CERT", "KEY"].map((name) => process.env[`SENDLATCH_TLS_${name}`]);
  const [ca, cert, key] = paths.map((path) => (path ? readFileSync(path) : undefined));
  return ca || cert ? { ca, cert, key } : undefined;
}

export class Client {
  /** Every RPC, with the token and retries. To send, use `consume`, which checks the claim. */
  readonly gate: Rpc<typeof GateService>;
  readonly #session: Sessions;

  constructor(options: ClientOptions = {}) {
    const { SENDLATCH_TARGET, SENDLATCH_TOKEN, SENDLATCH_TOKEN_FILE } = process.env;
    const target = options.target ?? SENDLATCH_TARGET;
    const token =
      options.token ?? (SENDLATCH_TOKEN || (SENDLATCH_TOKEN_FILE && readFileSync(SENDLATCH_TOKEN_FILE, "utf8")));
    if (!target || !token) throw new Error("Set SENDLATCH_TARGET, and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE.");
    // The error for a bad header would quote it.
    if (/[^ -~]/.test(token.trim())) throw new Error("The token has a line break or a character that is not ASCII.");

    const tls = options.tls ?? tlsFromEnvironment();
    const socket = /^unix:(?:\/\/)?(.+)/.exec(target)?.[1];
    const baseUrl = socket ? "http://localhost" : `${LOOPBACK.test(target) && !tls ? "http" : "https"}://${target}`;
    this.#session = new Sessions(baseUrl, socket ? { createConnection: () => connect(socket) } : tls);

    // Every RPC is safe to repeat unchanged, and Consume's attempt id recovers a lost reply.
    const withTokenAndRetries: Interceptor = (next) => async (request) => {
      request.header.set("authorization", `Bearer ${token.trim()}`);
      const retryMs = Math.max(options.timeoutMs ?? 10_000, request.contextValues.get(RETRY_MS));
      for (const elapsed = stopwatch(); ; await sleep(100)) {
        try {
          return await next(request);
        } catch (cause) {
          const error = ConnectError.from(cause, Code.Unavailable);
          const reason = error.metadata.get("sendlatch-reason");
          const transient = reason ? ["UNAVAILABLE", "BUSY"].includes(reason) : BROKEN.includes(error.code);
          if (!transient || request.stream || request.signal.aborted || elapsed() > retryMs) throw error;
        }
      }
    };
    this.gate = createClient(
      GateService,
      createGrpcTransport({ baseUrl, sessionManager: this.#session, interceptors: [withTokenAndRetries] }),
    );
  }

  /** Claims the one right to send, or throws `Denied`. Give the email that you mean to send, or its fingerprint. */
  async consume(grantId: string, email: EmailAction | string): Promise<Dispatchable> {
    const elapsed = stopwatch();
    const { result } = await this.gate.consume({
      grantId,
      candidate: typeof email === "string" ? { case: "fingerprint", value: email } : { case: "action", value: email },
      attemptId: randomBytes(16).toString("hex"),
      render: true,
    });
    if (result.case !== "claim") throw new Denied(result.value);
    return fromClaim(this.gate, result.value, elapsed);
  }

  close(): void {
    this.#session.abort();
  }
}
