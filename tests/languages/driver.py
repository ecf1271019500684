"""Runs the commands of behaviour.toml on the Python client: one JSON line in, one out."""

import json
import os
import sys
from datetime import datetime

from google.protobuf.json_format import MessageToDict

from sendlatch import Client, SendlatchError, compose


class Driver:
    client = None

    def connect(self, env, timeout):
        if self.client:
            self.client.close()
        os.environ.update(env)
        self.client = Client(timeout=timeout)
        return {}

    def compose(self, email):
        return {"action": MessageToDict(compose(**email))}

    def request(self, email, options, context):
        if "sendAt" in options:
            options["send_at"] = datetime.fromisoformat(options.pop("sendAt"))
        grant = self.client.request(compose(**email), **options, context=context)
        return _reply(grant) | {"duplicate": grant.duplicate}

    def wait(self, grant, timeout=None):
        return _reply(self.client.wait(grant, timeout))


def _reply(grant):
    return {"grant": MessageToDict(grant.message) | {"action": MessageToDict(grant.action)}}


if __name__ == "__main__":
    driver = Driver()
    for command in map(json.loads, sys.stdin):
        try:
            result = getattr(driver, command.pop("do"))(**command)
        except SendlatchError as error:
            result = {"error": str(error), "reason": error.reason.name, "about": error.grant_id}
        print(json.dumps(result), flush=True)
