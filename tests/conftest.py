import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from compare.cli import invoke

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process; returns its exit status and all that it printed."""
    monkeypatch.setenv("PYINFER_TRACEBACK", "1")

    def run(*arguments):
        status = invoke([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert "Unexpected error" not in printed, printed
        return status, printed

    return run
