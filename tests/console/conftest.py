import pytest

from fedanon._console import accounts
from tests.support.console import QUICK_HASHER


@pytest.fixture(scope="module", autouse=True)
def quick_passwords():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accounts, "HASHER", QUICK_HASHER)
        yield
