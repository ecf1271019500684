import pytest

from sendlatch.testing import LocalGate


@pytest.fixture(scope="module")
def module_gate(module_smtp):
    with LocalGate(mail=module_smtp.url, web=True, config="[limits]\npending = 20000") as running:
        yield running


@pytest.fixture
def gate(module_gate):
    module_gate.reviewer.revoke_all(tenant="default")
    return module_gate
