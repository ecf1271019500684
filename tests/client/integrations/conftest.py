import uuid

import pytest

from sendlatch.testing import LocalGate
from tests.client.integrations.frameworks import FRAMEWORKS


@pytest.fixture
def make(tmp_path):
    return lambda name, gate: FRAMEWORKS[name](gate.target, gate.tokens["agent"], uuid.uuid4().hex, tmp_path)


@pytest.fixture
def agent(make, name, gate):
    return make(name, gate)


@pytest.fixture(scope="module")
def allowing(module_smtp):
    """A sidecar that sends whatever it is asked to."""
    policy = 'rules = [{ name = "all", when = "true", effect = "allow", budget = 1000 }]'
    with LocalGate(mail=module_smtp.url, policy=policy) as running:
        yield running
