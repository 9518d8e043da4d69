"""The sampling operators against PyTorch, which takes options that Keras does not."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cnnscope import ops
from support import assert_close

MOVE_VALUES = {"max_pool_with_switches", "max_unpool", "pixel_shuffle"}


def restored(arrays):
    return [np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in arrays]


@pytest.mark.slow
def test_operators_match_pytorch(tmp_path):
    python = os.environ.get("CNNSCOPE_TORCH_PYTHON")
    if not python:
        pytest.skip("CNNSCOPE_TORCH_PYTHON does not name an interpreter with PyTorch")
    subprocess.run(
        [python, Path(__file__).with_name("ops_in_torch.py"), tmp_path / "calls"], check=True
    )
    calls = pickle.loads((tmp_path / "calls").read_bytes())
    assert len(calls) > 1000
    for label, name, arrays, options, results in calls:
        got = getattr(ops, name)(*restored(arrays), **options)
        for ours, want in zip(got if len(results) > 1 else [got], restored(results), strict=True):
            assert_close(ours, want, 0 if name in MOVE_VALUES else 5e-5, label)
