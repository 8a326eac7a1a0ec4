import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("EARSPAN_TEST_DATA"):
        pytest.skip("EARSPAN_TEST_DATA is not set")
    return Path(os.environ["EARSPAN_TEST_DATA"])
