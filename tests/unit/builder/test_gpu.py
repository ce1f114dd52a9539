"""What a GPU step is told about its PyTorch."""

import sys

import pytest

from flakemill.builder import gpu


@pytest.mark.parametrize(("cuda", "hip"), [(None, None), ("12.8", None), (None, "6.4")])
def test_a_cpu_build_of_pytorch_is_named_beside_a_gpu(tmp_path, monkeypatch, capfd, cuda, hip):
    files = {"dev/kfd": "", "torch/__init__.py": "", "torch/version.py": f"cuda = {cuda!r}\nhip = {hip!r}"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    gpu.variables("any", "trainings.model", tmp_path)
    assert ("PyTorch is a CPU build" in capfd.readouterr().err) == (cuda is None and hip is None)
