import { readFileSync } from "node:fs";
import { connect } from "node:net";
import type { SecureContextOptions } from "node:tls";
import { Sessions } from "./sessions.js";

export interface ClientOptions {
  /** A socket's path, unix:PATH or HOST:PORT. Default: SENDLATCH_TARGET. */
  target?: string;
  /** Default, unless `tokenFile` is given: SENDLATCH_TOKEN. */
  token?: string;
  /** Read for each call, so that it can be rotated. Default: SENDLATCH_TOKEN_FILE. */
  tokenFile?: string;
  /** Default: SENDLATCH_TLS_CA, _CERT and _KEY; without them, no TLS to a socket or loopback. */
  tls?: SecureContextOptions;
  /** How long a call keeps trying a sidecar that is away or busy. Default: 10,000. */
  timeoutMs?: number;
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\]):\d+$/;
const SOCKET_PATH = /^[/.]|^[^:]*(\/[^:]*|\.sock)$/;
const UNSET = "Set SENDLATCH_TARGET, and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE.";

/** A function that gives the token as it is now. It is tried once, so that a mistake shows at the start. */
export function tokenSource(options: ClientOptions): () => string {
  const fixed = options.token ?? (options.tokenFile ? "" : process.env.SENDLATCH_TOKEN);
  const file = options.tokenFile ?? (options.token === undefined ? process.env.SENDLATCH_TOKEN_FILE : "");
  const read = () => {
    if (!fixed && !file) throw new Error(UNSET);
    const token = (fixed || readFileSync(file as string, "utf8")).trim();
    if (!token) throw new Error("The token is empty.");
    // The error for a bad header would quote it.
    if (/[^ -~]/.test(token)) throw new Error("The token has a line break or a character that is not ASCII.");
    return token;
  };
  read();
  return read;
}

export function sessionsFor(options: ClientOptions): Sessions {
  const target = (options.target ?? process.env.SENDLATCH_TARGET)?.trim();
  if (!target) throw new Error(UNSET);
  if (/^https?:\/\//.test(target)) {
    throw new Error(`The target is unix:PATH or HOST:PORT, and not a URL such as ${target}.`);
  }
  const path = SOCKET_PATH.test(target) ? target : /^unix:(?:\/\/)?(.+)/.exec(target)?.[1];
  if (path) return new Sessions("http://localhost", { createConnection: () => connect({ path }) });
  const tls = options.tls ?? tlsFromEnvironment();
  return new Sessions(`${LOOPBACK.test(target) && !tls ? "http" : "https"}://${target}`, tls);
}

function tlsFromEnvironment(): SecureContextOptions | undefined {
  const paths = ["CA", "CERT", "KEY"].map((name) => process.env[`SENDLATCH_TLS_${name}`]);
  const [ca, cert, key] = paths.map((path) => (path ? readFileSync(path) : undefined));
  return ca || cert ? { ca, cert, key } : undefined;
}
