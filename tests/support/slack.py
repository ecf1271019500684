"""A stand-in for Slack on loopback: the Web API methods that the sidecar calls, and Socket Mode.

It refuses what is past Slack's documented limits, and past the size at which its users report `msg_blocks_too_long`.
"""

import asyncio
import itertools
import json
import threading
import time
import uuid
from collections import defaultdict, deque
from concurrent.futures import Future

from aiohttp import web
from slack_sdk.models.blocks import Block

from tests.support import eventually

BOT_TOKEN, APP_TOKEN = "xoxb-1-botsecret", "xapp-1-A0APP-1-appsecret"
TEAM = "T0ACME"
MAX_MESSAGE_CHARACTERS = 13_000


class Refused(Exception):
    pass


def person(name, role="reviewer", more=""):
    """The entry of a principal whose Slack user is U and their name, in capitals."""
    return f'[[principals]]\nname = "{name}"\nroles = ["{role}"]\nslack = "{TEAM}/U{name.upper()}"\n{more}\n'


def nodes(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(inner)


def check_blocks(blocks, most=50):
    def within(text, limit):
        return 1 <= len(text["text"] if isinstance(text, dict) else text) <= limit

    def is_sound(node):
        if not all(within(node[key], 255) for key in ("block_id", "action_id") if key in node):
            return False
        match node.get("type"):
            case "text":
                return bool(node["text"])
            case "link":
                return node["url"].startswith(("http://", "https://"))
            case "plain_text" | "mrkdwn":
                return within(node, 3000)
            case "button":
                limits = {"title": 100, "text": 300, "confirm": 30, "deny": 30} if "confirm" in node else {}
                confirms = all(within(node["confirm"][key], limit) for key, limit in limits.items())
                return confirms and within(node["text"], 75) and within(node["value"], 2000)
            case "actions":
                ids = [element["action_id"] for element in node["elements"]]
                return 1 <= len(ids) == len(set(ids)) <= 25
            case "rich_text" | "rich_text_section" | "rich_text_preformatted":
                return bool(node["elements"])
            case "input":
                return within(node["label"], 2000) and node["element"]["max_length"] <= 3000
        return node.get("type") in (None, "plain_text_input")

    if not (1 <= len(blocks) <= most and all(map(is_sound, nodes(blocks)))):
        raise Refused("invalid_blocks")
    for block in Block.parse_all(blocks):
        block.validate_json()
    if len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":"))) > MAX_MESSAGE_CHARACTERS:
        raise Refused("msg_blocks_too_long")


class Message(dict):
    @property
    def words(self):
        """What a reader sees, without the dialogs of its buttons."""
        shown = [block for block in self["blocks"] if block["type"] != "actions"]
        lines = (node["elements"] for node in nodes(shown) if node.get("type", "").startswith("rich_text_"))
        return "\n".join("".join(element["text"] for element in line) for line in lines)

    @property
    def buttons(self):
        return {node["text"]["text"]: node for node in nodes(self["blocks"]) if node.get("type") == "button"}

    @property
    def links(self):
        return [node["url"] for node in nodes(self["blocks"]) if node.get("type") == "link"]


class Slack:
    def __init__(self):
        #: By `ts`. An update replaces one, so a message that a test holds stays as it was.
        self.messages, self.whispers, self.views = {}, [], []
        #: The method, time and arguments of each call.
        self.calls = []
        #: What the next calls of each method meet: an error's name, 404, 429, 500, or "lost" for no answer.
        self.faults = defaultdict(deque)
        #: An error's name, for every call.
        self.refusal = None
        self.bot_token, self.app_token, self.sockets, self.port = BOT_TOKEN, APP_TOKEN, [], 0
        self._acks, self._triggers, self._tickets, self._numbers = {}, {}, set(), itertools.count(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def start(self):
        self._run(self._start())

    def stop(self):
        """An outage, until `start`."""
        self._run(self._stop())

    def config(self, folder, tenant="default", channel="C0REVIEW", **keys):
        (folder / "bot").write_text(BOT_TOKEN + "\n")
        (folder / "app").write_text(APP_TOKEN + "\n")
        files = {"bot_token_file": str(folder / "bot"), "app_token_file": str(folder / "app")}
        keys = {"format": "slack-app", "channel": channel, "gather": "50ms", **files, **keys}
        keys["api_url"] = f"http://127.0.0.1:{self.port}/api/"
        return f"[[tenants.{tenant}.notify]]\n" + "".join(f"{key} = {json.dumps(one)}\n" for key, one in keys.items())

    def having(self, words):
        return [message for message in list(self.messages.values()) if words in message.words or words in str(message)]

    def message(self, words):
        """Waits for it, and there must be only one."""
        (found,) = eventually(lambda: [one for one in self.having(words) if "thread_ts" not in one])
        return found

    def updated(self, message, words):
        return eventually(lambda: words in (now := self.messages[message["ts"]]).words and now)

    def times_of(self, method):
        return [at for name, at, _ in self.calls if name == method]

    def press(self, message, label, user, team=TEAM, value=None):
        button, trigger = message.buttons[label], uuid.uuid4().hex
        self._triggers[trigger] = time.monotonic()
        action = {"type": "button", "action_id": button["action_id"], "value": value or button["value"]}
        container = {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]}
        payload = {"type": "block_actions", "trigger_id": trigger, "container": container, "actions": [action]}
        return self._deliver(payload, user, team)

    def submit(self, view, text, user, team=TEAM):
        (block,) = view["blocks"]
        values = {block["block_id"]: {block["element"]["action_id"]: {"type": "plain_text_input", "value": text}}}
        return self._deliver({"type": "view_submission", "view": view | {"state": {"values": values}}}, user, team)

    def refused(self, message, label, user, **options):
        """Presses, and gives what only that user is then told."""
        before = len(self.whispers)
        self.press(message, label, user, **options)
        (whisper,) = eventually(lambda: self.whispers[before:])
        assert (whisper["user"], whisper["channel"]) == (user, message["channel"])
        return whisper.words

    def warn_of_disconnect(self):
        self._run(self.sockets[-1].send_json({"type": "disconnect", "reason": "warning"}))

    def _deliver(self, payload, user, team):
        """Gives the payload of the answer, which must come within three seconds."""
        payload |= {"user": {"id": user, "team_id": team}, "team": {"id": TEAM}, "api_app_id": "A0APP"}
        envelope = {"type": "interactive", "envelope_id": uuid.uuid4().hex, "payload": payload}
        self._acks[envelope["envelope_id"]] = answer = Future()
        self._run(eventually(lambda: self.sockets)[-1].send_json(envelope))
        return answer.result(3).get("payload")

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        app = web.Application()
        app.add_routes([web.route("*", "/api/{method}", self._api), web.get("/link/{ticket}", self._link)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await asyncio.gather(*(socket.close() for socket in self.sockets))
        await self._runner.cleanup()

    async def _link(self, request):
        self._tickets.remove(request.match_info["ticket"])
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                self._acks[frame.json()["envelope_id"]].set_result(frame.json())
        finally:
            self.sockets.remove(socket)
        return socket

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        arguments = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((method, time.monotonic(), arguments))
        fault = self.faults[method].popleft() if self.faults[method] else self.refusal
        token = self.app_token if method == "apps.connections.open" else self.bot_token
        if fault == 429:
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "2"})
        if fault in (404, 500):
            return web.Response(status=fault, text="<h1>Server error</h1>", content_type="text/html")
        try:
            if request.headers.get("Authorization") != f"Bearer {token}":
                raise Refused("invalid_auth")
            if fault not in (None, "lost"):
                raise Refused(fault)
            answer = {"ok": True} | (getattr(self, "_" + method.replace(".", "_"))(**arguments) or {})
        except Refused as refusal:
            answer = {"ok": False, "error": str(refusal)}
        if fault == "lost":
            request.transport.abort()
        return web.json_response(answer)

    def _apps_connections_open(self, **_):
        self._tickets.add(ticket := uuid.uuid4().hex)
        return {"url": f"ws://127.0.0.1:{self.port}/link/{ticket}"}

    def _chat_postMessage(self, **message):
        check_blocks(message["blocks"])
        ts = f"{time.time():.0f}.{next(self._numbers):06}"
        self.messages[ts] = Message(message, ts=ts)
        return {"channel": message["channel"], "ts": ts}

    def _chat_update(self, ts, **message):
        check_blocks(message["blocks"])
        if self.messages.get(ts, {}).get("channel") != message["channel"]:
            raise Refused("message_not_found")
        self.messages[ts] = Message(self.messages[ts] | message)

    def _chat_postEphemeral(self, **message):
        check_blocks(message["blocks"])
        self.whispers.append(Message(message))

    def _views_open(self, trigger_id, view):
        if time.monotonic() - self._triggers.pop(trigger_id, 0) > 3:
            raise Refused("expired_trigger_id")
        check_blocks(view["blocks"], most=100)
        if len(view["private_metadata"]) > 3000 or any(len(view[key]["text"]) > 24 for key in ("title", "submit")):
            raise Refused("invalid_arguments")
        self.views.append(view)

    def _conversations_history(self, channel, oldest, cursor="0", **_):
        """Pages are short, as Slack's may be."""
        shown = (one for one in reversed(self.messages.values()) if one.get("reply_broadcast", "thread_ts" not in one))
        found, at = (
            [one for one in shown if one["channel"] == channel and float(one["ts"]) > float(oldest)],
            int(cursor),
        )
        more = str(at + 15) if found[at + 15 :] else ""
        return {"messages": found[at : at + 15], "response_metadata": {"next_cursor": more}}
