// An OpenID Connect provider on loopback. The JSON file that it is given says what it makes of the next sign-in.
import { readFileSync } from "node:fs";
import { OAuth2Server } from "oauth2-mock-server";

const [port, file] = process.argv.slice(2);
const script = () => JSON.parse(readFileSync(file, "utf8"));
const server = new OAuth2Server();
await server.issuer.keys.generate("RS256");

server.service.on("beforeTokenSigning", ({ payload }) => {
  Object.assign(payload, script().claims);
  for (const name of Object.keys(payload)) if (payload[name] === null) delete payload[name];
});
server.service.on("beforeAuthorizeRedirect", ({ url }) => {
  for (const [name, value] of Object.entries(script().back)) url.searchParams.set(name, value);
});
server.service.on("beforeResponse", (response) => {
  const { answer, status, forge } = script();
  if (answer !== null) Object.assign(response, { body: answer, statusCode: status });
  if (!forge) return;
  const [header, payload, signature] = response.body.id_token.split(".");
  const encoded = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const decoded = (part) => JSON.parse(Buffer.from(part, "base64url"));
  response.body.id_token = {
    unsigned: `${encoded({ ...decoded(header), alg: "none" })}.${payload}.`,
    edited: `${header}.${encoded({ ...decoded(payload), name: "Edited" })}.${signature}`,
  }[forge];
});
server.service.on("beforeUserinfo", (response) => {
  response.body = { sub: script().claims.sub, ...script().userinfo };
});

await server.start(Number(port), "127.0.0.1");
// Another site than the page's, as a real provider is.
server.issuer.url = `http://localhost:${port}`;
console.log("ready");
