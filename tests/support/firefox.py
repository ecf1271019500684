"""Firefox, driven by WebDriver BiDi. Playwright drives only its own build of it."""

import itertools
import json
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.support import eventually, need

# It reaches only the addresses that a test gives it.
_PREFERENCES = 'user_pref("network.dns.disabled", true);\n'


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count(1)
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": (number := next(self._ids)), "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(60))).get("id") != number:
            pass
        if answer["type"] == "error":
            raise RuntimeError(answer["message"])
        return answer["result"]

    def evaluate(self, script):
        target = {"context": self._context}
        answer = self._send(
            "script.evaluate", expression=f"JSON.stringify({script})", target=target, awaitPromise=False
        )
        if answer["type"] != "success":
            raise RuntimeError(answer["exceptionDetails"]["text"])
        return json.loads(answer["result"].get("value", "null"))

    def wait_for(self, script):
        def holds():
            try:
                return self.evaluate(script)
            except RuntimeError:  # The page is being replaced.
                return False

        return eventually(holds)

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    @contextmanager
    def leaving(self):
        self.evaluate("[addEventListener('pageshow', () => delete window.left), window.left = true]")
        yield
        self.wait_for("!window.left && document.readyState == 'complete'")

    def reload(self):
        with self.leaving():
            self.evaluate("location.reload()")

    def back(self, steps=1):
        with self.leaving():
            self.evaluate(f"history.go({-steps})")

    def click(self, selector):
        """With the mouse, once the page takes it."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        self.wait_for(f"!{element}.hasAttribute('aria-disabled')")
        box = self.evaluate(f"{element}.getBoundingClientRect()")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        presses = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        actions = [{"type": "pointer", "id": "mouse", "actions": presses}]
        self._send("input.performActions", context=self._context, actions=actions)


@contextmanager
def firefox(profile):
    program = need(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    (profile / "user.js").write_text(_PREFERENCES)
    command = [program, "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = profile / "WebDriverBiDiServer.json"
            port = json.loads(eventually(lambda: server.exists() and server.read_text(), 90))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
