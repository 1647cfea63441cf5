import threading
import time

import numba
import pytest
import torch

from pyg_ggae._jit import in_threads


@pytest.fixture(autouse=True)
def _two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_every_stretch_is_worked_on_once():
    stretches = []
    in_threads(lambda start, stop: stretches.append((start, stop)), 10, 4)
    assert sorted(stretches) == [(0, 4), (4, 8), (8, 10)]


@pytest.mark.parametrize("caller_fails", [True, False])
def test_an_error_is_raised_only_after_the_other_thread_has_stopped(caller_fails):
    caller, both_at_work, finished = threading.current_thread(), threading.Barrier(2), []

    def work(start, stop):
        both_at_work.wait(timeout=30)
        if (threading.current_thread() is caller) == caller_fails:
            raise KeyError(start)
        time.sleep(0.2)
        finished.append(start)

    with pytest.raises(KeyError):
        in_threads(work, 2, 1)
    assert len(finished) == 1


def test_our_listener_leaves_other_peoples_compiled_code_alone():
    scope = {}
    exec("def successor(x): return x + 1", scope)  # it has no module, as those of jitclass
    assert numba.njit(scope["successor"])(1) == 2
