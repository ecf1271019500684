"""Gets a refresh token through a browser: the authorization code flow, with PKCE and a redirect to loopback."""

import hmac
import queue
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from secrets import token_urlsafe
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from authlib.oauth2.client import OAuth2Client

from sendlatch._wire.connection import FilePath
from sendlatch.adapter.oauth.endpoint import Refusal, request_token
from sendlatch.adapter.oauth.secrets import RefreshTokenFile, is_token
from sendlatch.adapter.oauth.settings import OAuth
from sendlatch.errors import MailUnavailable, NotConfigured


class Login:
    """Within its block, send a person to `url`, and call `finish`."""

    def __init__(self, oauth: OAuth, user: str, port: int, ca_file: FilePath | None) -> None:
        if not oauth.authorize_url:
            raise NotConfigured("oauth: needs authorize_url, the page where a person signs in.")
        if not oauth.scope:
            raise NotConfigured("oauth: needs scope, since this mail server's is not known.")
        self._oauth, self._ca_file = oauth, ca_file
        self._verifier, self._state = token_urlsafe(64), token_urlsafe(32)
        self._answers: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        try:
            self._server = _Listener(port, self)
        except OSError as error:
            raise NotConfigured(f"Cannot listen on port {port}: {error.strerror}. Give another --port.") from None
        # Microsoft lets the port vary only under the name localhost.
        host = "localhost" if "offline_access" in oauth.scope.split() else "127.0.0.1"
        self._redirect_uri = f"http://{host}:{self._server.server_address[1]}"
        # Without these, Google gives a refresh token only the first time.
        further = {"access_type": "offline", "prompt": "consent"} if oauth.is_for_google else {}
        client = OAuth2Client[object, object](
            None, oauth.client_id, scope=oauth.scope, redirect_uri=self._redirect_uri, code_challenge_method="S256"
        )
        self.url, _ = client.create_authorization_url(
            oauth.authorize_url, self._state, self._verifier, login_hint=user or None, **further
        )

    def offer(self, address: str) -> bool:
        """Takes the address that the browser was sent back to, if it answers this login."""
        try:
            answer = dict(parse_qsl(urlsplit(address.strip()).query))
        except ValueError:
            return False
        is_ours = hmac.compare_digest(answer.get("state", "").encode(), self._state.encode())
        if is_ours:
            self._answers.put(answer)
        return is_ours

    def finish(self, timeout: float) -> None:
        """Waits for the browser, and saves the refresh token. After a failure the file is as it was."""
        try:
            answer = self._answers.get(timeout=timeout)
        except queue.Empty:
            raise MailUnavailable(f"Nobody signed in within {timeout:g} seconds.") from None
        if "code" not in answer:
            cause = re.match(r"[a-z_]*", answer.get("error", ""))
            raise MailUnavailable(f"The sign-in was refused: {(cause and cause[0]) or 'no reason was given'}.")
        try:
            given = request_token(
                self._oauth,
                self._ca_file,
                "authorization_code",
                code=answer["code"],
                redirect_uri=self._redirect_uri,
                code_verifier=self._verifier,
            )
        except Refusal as refusal:
            raise MailUnavailable(f"{refusal} {refusal.remedy or 'Sign in again.'}") from None
        if not is_token(token := given.get("refresh_token")):
            raise MailUnavailable("The OAuth server gave no refresh token. For Microsoft, scope needs offline_access.")
        # Google lets a person untick a scope and carry on.
        granted = str(given.get("scope", self._oauth.scope)).split()
        if self._oauth.is_for_google and not set(granted) & set(self._oauth.scope.split()):
            raise MailUnavailable("The sign-in did not allow sending email. Sign in again, and tick that box.")
        path = Path(self._oauth.refresh_token_file or "")
        try:
            RefreshTokenFile(path).save(str(token))
        except OSError as error:
            raise NotConfigured(f"Cannot write {path}: {error.strerror}.") from None

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Listener(ThreadingTCPServer):
    # A browser may open a connection and say nothing on it.
    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int, login: Login) -> None:
        super().__init__(("127.0.0.1", port), _Redirect)
        self.login = login


class _Redirect(BaseHTTPRequestHandler):
    server: _Listener

    def do_GET(self) -> None:
        is_ours = self.server.login.offer(self.path)
        text = b"You can close this page, and go back to the terminal." if is_ours else b"This is not that sign-in."
        with suppress(OSError):
            self.send_response(200 if is_ours else 400)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, format: str, *args: object) -> None:
        """The request's line holds the code."""
