import pytest
import torch


@pytest.fixture(params=[1, 2, 7])
def any_thread_count(request):
    """Work is cut differently for each number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)
