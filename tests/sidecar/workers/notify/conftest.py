import pytest

from tests.support.webhooks import SECRET, Receiver


@pytest.fixture
def hook(tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    with Receiver(tmp_path / "secret") as receiver:
        yield receiver
