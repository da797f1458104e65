"""PyTorch is optional. These run whether it is installed or not."""

import re
import sys
from pathlib import Path

import pytest
from sklearn.exceptions import NotFittedError

import genlearn as gl
from genlearn.cli import demo
from tests.cli.running import in_subprocess

WITHOUT_TORCH = [
    sys.executable,
    "-c",
    """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)
sys.meta_path.insert(0, Absent())
from genlearn.cli import main
sys.exit(main(sys.argv[1:]))
""",
]


def test_one_module_imports_pytorch():
    sources = Path(gl.__file__).parent.rglob("*.py")
    importing = re.compile(r"^\s*(import|from) torch\b", re.MULTILINE)
    assert [path.name for path in sources if importing.search(path.read_text("utf-8"))] == [
        "training.py"
    ]


def test_without_it_training_says_how_to_install_it():
    line = "train - --target species --model gan --output unwritten.json"
    result = in_subprocess(line, program=WITHOUT_TORCH, input=demo.PENGUINS.read_text())
    assert 'pip install ".[gan]"' in result.error


def test_it_only_samples_and_only_once_fitted():
    with pytest.raises(AttributeError, match="no likelihood"):
        gl.TabularGAN().predict_proba([[1.0]])
    with pytest.raises(NotFittedError):
        gl.TabularGAN().sample(1)
