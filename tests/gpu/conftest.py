import pytest
import torch

from certmatch_worker.engine.in_process import InProcess
from tests.helpers import PLUG_INS
from tests.releases.recorded import CHECKPOINTS


@pytest.fixture(scope="session")
def gpu_engine():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return InProcess({"device": "cuda", "models": CHECKPOINTS, "matchers": PLUG_INS})
