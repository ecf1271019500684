"""A stand-in for an OAuth server, after RFC 6749, 7523 and 7636, and the base of the providers' stand-ins."""

import base64
import hashlib
import json
import secrets
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.smtp import Served

CLIENT_ID, CLIENT_SECRET = "the-client", "client~secret+with/signs="
ROBOT = "robot@project.iam.gserviceaccount.com"


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


class Server(Served, ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=None, headers=None):
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(content))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def body(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        return body


class FakeIssuer(Server):
    def __init__(self):
        super().__init__(_Handler)
        self.token_url = f"http://{self.address}/token"
        #: The forms that were posted.
        self.requests = []
        #: The scope and user of each live token.
        self.access_tokens, self.refresh_tokens, self.codes = {}, {}, {}
        #: Whether a refresh token works only once, and is answered with another.
        self.rotates = False
        self.life = 3599
        self.users = {"bot@acme.example", "sales@acme.example"}
        #: Answers to give, one a time, as (status, body).
        self.errors = []

    def sign_in(self, scope, user="bot@acme.example"):
        self.refresh_tokens[token := f"refresh-{secrets.token_urlsafe()}"] = scope, user
        return token

    def revoke(self):
        self.refresh_tokens.clear()
        self.access_tokens.clear()

    def settings(self, folder, flow, scope):
        """Writes the files of a `refresh`, `client` or `service` flow, and gives the oauth table's keys."""
        if flow == "service":
            pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            key = {"type": "service_account", "client_email": ROBOT, "token_uri": self.token_url}
            key["private_key"] = _key().private_bytes(*pem).decode()
            (folder / "key.json").write_text(json.dumps(key, indent=2))
            return {"service_account_file": str(folder / "key.json")}
        (folder / "secret").write_text(f"{CLIENT_SECRET}\n")
        keys = {"token_url": self.token_url, "client_id": CLIENT_ID, "client_secret_file": str(folder / "secret")}
        if flow == "refresh":
            (folder / "refresh").write_text(f"{self.sign_in(scope)}\n")
            keys["refresh_token_file"] = str(folder / "refresh")
        return keys


def inline_table(keys):
    return "{ " + ", ".join(f'{key} = "{value}"' for key, value in keys.items()) + " }"


class _Handler(Handler):
    def do_GET(self):
        """A person who signs in at once."""
        asked = dict(parse_qsl(urlsplit(self.path).query))
        assert (asked["client_id"], asked["response_type"], asked["code_challenge_method"]) == (
            CLIENT_ID,
            "code",
            "S256",
        )
        self.server.codes[code := secrets.token_urlsafe()] = asked
        back = urlencode({"code": code, "state": asked["state"]})
        self.answer(302, headers={"Location": f"{asked['redirect_uri']}?{back}"})

    def do_POST(self):
        server, form = self.server, dict(parse_qsl(self.body().decode()))
        with server.lock:
            server.requests.append(form)
            if server.errors:
                return self.answer(*server.errors.pop(0))
            try:
                return self.answer(200, self.issue(form))
            except PermissionError as refusal:
                # A careless server repeats what it was sent.
                code, words = (*refusal.args, str(form))[:2]
                return self.answer(400, {"error": code, "error_description": words})

    def issue(self, form):
        server, kind, more = self.server, form["grant_type"], {}
        if kind == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            audience = "https://oauth2.googleapis.com/token"
            claims = jwt.decode(form["assertion"], _key().public_key(), ["RS256"], audience=audience, issuer=ROBOT)
            scope, user = claims["scope"], claims["sub"]
            if user not in server.users:
                raise PermissionError("invalid_grant", "Invalid email or User ID")
        elif (form["client_id"], form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            raise PermissionError("invalid_client")
        elif kind == "client_credentials":
            scope, user = form["scope"], None
        elif kind == "refresh_token":
            if form["refresh_token"] not in server.refresh_tokens:
                raise PermissionError("invalid_grant")
            scope, user = server.refresh_tokens[form["refresh_token"]]
            if server.rotates:
                del server.refresh_tokens[form["refresh_token"]]
                more = {"refresh_token": server.sign_in(scope, user)}
        else:
            asked = server.codes.pop(form["code"], {})
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if (asked.get("code_challenge"), asked.get("redirect_uri")) != (proof.rstrip("="), form["redirect_uri"]):
                raise PermissionError("invalid_grant")
            scope, user = asked["scope"], asked.get("login_hint")
            if asked.get("access_type") == "offline" or "offline_access" in scope:
                more = {"refresh_token": server.sign_in(scope, user)}
        server.access_tokens[token := f"access-{secrets.token_urlsafe()}"] = scope, user
        return {"access_token": token, "token_type": "Bearer", "expires_in": server.life, "scope": scope} | more
