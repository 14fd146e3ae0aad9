import os
import sys
from pathlib import Path

import pytest
import torch

from fewshot.checkpoints.tensor_files import read_tensors, write_tensors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names and list of mappings")


@pytest.mark.parametrize("name", [b"plain", b"caf\xe9"])
def test_a_file_opens_under_any_name_and_is_not_kept_mapped(name, tmp_path):
    path = tmp_path / os.fsdecode(name + b".safetensors")
    written = {"a": torch.arange(5000.0), "empty": torch.ones(0, 3), "half": torch.tensor(2, dtype=torch.bfloat16)}
    write_tensors(path, written, {"name": "é"})
    tensors, header = read_tensors(path)
    torch.testing.assert_close(tensors, written)
    assert header == {"name": "é"}
    assert os.fsencode(path) not in Path("/proc/self/maps").read_bytes()
