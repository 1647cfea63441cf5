import os
from pathlib import Path

import pytest
import torch
from torch_geometric import typing as pyg

os.environ["MPLBACKEND"] = "agg"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--pretend-accelerator",
        action="store_true",
        help="run the tests that take a device, and no others, on a simulated one",
    )


def pytest_configure(config):
    if config.getoption("--pretend-accelerator"):
        import accelerator

        accelerator.register()


def pytest_generate_tests(metafunc):
    is_pretend = metafunc.config.getoption("--pretend-accelerator")
    for name, real in (("device", ["cpu", "cuda"]), ("accelerator", ["cuda"])):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, ["pretend"] if is_pretend else real, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--pretend-accelerator"):
        wanted = {"device", "accelerator", "pretend"}
        items[:] = [item for item in items if wanted & set(item.fixturenames)]
        items[:] = [item for item in items if not item.get_closest_marker("real_device")]
    else:
        items[:] = [item for item in items if "pretend" not in item.fixturenames]


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiled") and not (pyg.WITH_TORCH_SPARSE and pyg.WITH_PYG_LIB):
        pytest.skip("needs torch-sparse and pyg-lib: ./run test-compiled")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def device(request):
    return _available(request.param)


@pytest.fixture
def accelerator(request):
    return _available(request.param)


@pytest.fixture
def pretend(request):
    """The pretend accelerator's counts and switches, reset."""
    import accelerator

    accelerator.state.__init__()
    yield accelerator.state
    accelerator.state.__init__()


def _available(name):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(name) if name == "cpu" else torch.device(name, 0)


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
