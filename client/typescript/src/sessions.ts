import type { ClientSessionOptions, SecureClientSessionOptions } from "node:http2";
import { Code, ConnectError } from "@connectrpc/connect";
import { Http2SessionManager } from "@connectrpc/connect-node";

// The sidecar allows a ping every 30 seconds.
const PINGS = { pingIntervalMs: 35_000, pingTimeoutMs: 15_000 };
// Room for an old connection to fail its ping, and then for a new one.
const CONNECT_MS = 30_000;

const ignore = () => {};

/** Connections on which a call fails, and does not wait for ever, once the sidecar has stopped answering. */
export class Sessions extends Http2SessionManager {
  constructor(url: string, options?: ClientSessionOptions | SecureClientSessionOptions) {
    super(url, PINGS, options);
  }

  override async request(...request: Parameters<Http2SessionManager["request"]>) {
    const timer = setTimeout(() => this.abort(new ConnectError("No connection came.", Code.Unavailable)), CONNECT_MS);
    try {
      const stream = await super.request(...request);
      // A dead session emits its error after its calls have had it. With no listener left, that would end the process.
      stream.session?.off("error", ignore).on("error", ignore);
      return stream;
    } finally {
      clearTimeout(timer);
    }
  }
}
