import random
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.engines"]

# `pytest -m quick` runs the files that begin so. They start no federation of processes, server or browser.
QUICK = [
    "test_docs",
    "test_layers",
    "test_output_seam",
    "test_seams",
    "test_vectors",
    "crypto/test_circuits",
    "crypto/test_permutation",
    "core/test_defaults",
    "core/test_dictionary",
    "core/test_finished_view",
    "core/test_four_seats.py",
    "core/test_plan",
    "core/test_release_file",
    "core/test_roster",
    "core/test_statistics_answers",
    "core/test_storage",
    "core/test_view_log",
    "party/test_cohort",
    "party/test_derived",
    "party/test_files",
    "party/test_values",
]


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(tuple(QUICK)):
        item.add_marker("quick")


@pytest.fixture
def seeded_noise(monkeypatch):
    """Models that are fitted in the clear draw their secrets from a fixed stream."""
    monkeypatch.setattr("fedanon.scenarios.fitting.token_bytes", random.Random(1).randbytes)
