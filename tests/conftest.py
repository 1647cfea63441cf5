import os
from pathlib import Path

import pytest
import torch
from torch_geometric import typing as pyg

os.environ["MPLBACKEND"] = "agg"


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiled") and not (pyg.WITH_TORCH_SPARSE and pyg.WITH_PYG_LIB):
        pytest.skip("needs torch-sparse and pyg-lib: ./run test-compiled")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def real():
    """Finds a path in the folder of real data. It must exist, so that nothing is downloaded."""
    if not os.environ.get("PYG_GGAE_DATA"):
        pytest.skip("set PYG_GGAE_DATA to the folder of real data sets")

    def find(name):
        path = Path(os.environ["PYG_GGAE_DATA"]) / name
        assert path.exists(), f"{path} is missing"
        return path

    return find
