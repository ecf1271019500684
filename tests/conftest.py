import os

import pytest
from hypothesis import HealthCheck, settings

from sendlatch.testing import LocalGate
from tests.support.clock import ClockedGate
from tests.support.postgres import Cluster
from tests.support.smtp import ScriptedSmtp
from tests.support.sso import running_provider

pytest_plugins = ["sendlatch.pytest_plugin", "tests.support.tiers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
for variable in [name for name in os.environ if name.startswith("SENDLATCH_") and name != "SENDLATCH_CORPUS"]:
    del os.environ[variable]


@pytest.fixture(scope="module")
def module_smtp():
    with ScriptedSmtp() as server:
        yield server


@pytest.fixture
def smtp(module_smtp):
    module_smtp.reset()
    return module_smtp


@pytest.fixture(scope="module")
def gate(module_smtp):
    """A sidecar for a whole module. `email()` keeps its tests apart."""
    with LocalGate(mail=module_smtp.url, config='[times]\nretry = "100ms"') as running:
        yield running


@pytest.fixture(scope="module")
def module_clocked():
    with ClockedGate() as running:
        yield running


@pytest.fixture
def clocked(module_clocked):
    """A sidecar whose store's clock moves only when told to."""
    yield module_clocked
    module_clocked.clock.skew = 0


@pytest.fixture(scope="module")
def module_provider(tmp_path_factory):
    with running_provider(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture
def provider(module_provider):
    """An OpenID Connect provider, about to sign in Ana Ruiz of the group leads."""
    module_provider.will()
    return module_provider


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()
