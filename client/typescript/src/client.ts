import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError, createClient, type Interceptor, type Client as Rpc } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import * as agent from "./agent.js";
import { type ClientOptions, sessionsFor, tokenSource } from "./connection.js";
import { type Dispatchable, fromClaim, RETRY_MS, stopwatch } from "./dispatchable.js";
import { Denied, isTransient } from "./errors.js";
import { checkNames } from "./fields.js";
import type { EmailAction } from "./gen/sendlatch/v1/action_pb.js";
import { GateService } from "./gen/sendlatch/v1/gate_pb.js";
import type { Grant } from "./gen/sendlatch/v1/grant_pb.js";
import type { Sessions } from "./sessions.js";

/** Every RPC is safe to repeat unchanged, and Consume's attempt id recovers a lost reply. */
function withTokenAndRetries(token: () => string, timeoutMs: number): Interceptor {
  return (next) => async (request) => {
    const retryMs = Math.max(timeoutMs, request.contextValues.get(RETRY_MS));
    for (const elapsed = stopwatch(); ; await sleep(agent.RETRY_DELAY_MS)) {
      try {
        request.header.set("authorization", `Bearer ${token()}`);
      } catch (cause) {
        throw ConnectError.from(cause, Code.Unauthenticated);
      }
      try {
        return await next(request);
      } catch (cause) {
        const error = ConnectError.from(cause, Code.Unavailable);
        if (!isTransient(error) || request.stream || request.signal.aborted || elapsed() > retryMs) throw error;
      }
    }
  };
}

export class Client {
  /** Every RPC, with the token and retries. To send, use `consume`, which checks the claim. */
  readonly gate: Rpc<typeof GateService>;
  readonly #session: Sessions;
  #closing = new AbortController();

  constructor(options: ClientOptions = {}) {
    const interceptors = [withTokenAndRetries(tokenSource(options), options.timeoutMs ?? 10_000)];
    this.#session = sessionsFor(options);
    const transport = { baseUrl: this.#session.authority, sessionManager: this.#session, interceptors };
    this.gate = createClient(GateService, createGrpcTransport(transport));
  }

  /** Asks for an email to be approved. Asking again, as it does after a lost reply, makes no second grant. */
  request(email: EmailAction, options: agent.RequestOptions = {}): Promise<agent.Requested> {
    return agent.request(this.gate, email, { ...options, signal: this.#untilClosed(options.signal) });
  }

  /** Reads a grant. Its `action` is the email, checked against the fingerprint, unless it is `purged`. */
  get(grantId: string, options: { signal?: AbortSignal } = {}): Promise<Grant> {
    return agent.get(this.gate, grantId, this.#untilClosed(options.signal));
  }

  /**
   * Waits until a grant is decided, or with `send` until delivery ends. It follows edits, so the result may have
   * another id and email. Once it has reached the sidecar, it outlasts any restart.
   *
   * A REJECTED grant with `changesRequested` is no refusal: `reason` is the feedback, and `revises` links a redraft.
   */
  async wait(grantId: string, options: agent.WaitOptions = {}): Promise<Grant> {
    checkNames(options, ["timeoutMs", "signal"], "A wait");
    return agent.wait(this.gate, grantId, options.timeoutMs ?? Infinity, this.#untilClosed(options.signal));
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

  /** A `request`, `get` or `wait` in progress fails. */
  close(): void {
    this.#closing.abort(new Error("The client was closed."));
    this.#closing = new AbortController();
    this.#session.abort();
  }

  #untilClosed(signal?: AbortSignal): AbortSignal {
    return AbortSignal.any(signal ? [signal, this.#closing.signal] : [this.#closing.signal]);
  }
}
