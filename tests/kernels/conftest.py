"""Every kernel test runs on all three backends. Without a GPU, Triton runs in its interpreter."""

import os
from importlib.util import find_spec

import pytest
import torch

# Triton reads this as it is imported, so no fixture could set it in time.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(params=["reference", "cpu", "gpu"])
def backend(request):
    if request.param == "gpu" and find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    return request.param
