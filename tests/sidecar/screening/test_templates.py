import pytest

from tests.support import email
from tests.support.screening import alarms, screened
from tests.support.templates import templates


@pytest.mark.slow
def test_at_most_one_ordinary_template_raises_check_or_danger():
    raised = {name: alarms(screened(email(**bodies)).flags) for name, bodies in templates().items()}
    loud = [f"{name}: {flags}" for name, flags in raised.items() if flags]
    print(f"{len(loud)} of {len(raised)} raise a flag", *loud, sep="\n")
    assert len(raised) >= 18
    assert len(loud) <= 1
