"""Imports point one way, and a new feature or learner is one file and one line."""

import graphlib
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]

# A package may import those on later lines.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"page", "compat"},
    {"labelling"},
    {"runs"},
    {"classify", "detect", "locate", "defects"},
    {"task"},
    {"pictures"},
    {"data"},
    {"features", "learners"},
    {"kernels"},
    {"core"},
]


@pytest.fixture(scope="module")
def imports():
    """What each module imports, inside functions and for type checking too."""
    graph = grimp.build_graph("hoglbp_torch", include_external_packages=True, cache_dir=None)
    own = [module for module in graph.modules if module.startswith("hoglbp_torch.")]
    return {module: graph.find_modules_directly_imported_by(module) for module in own}


def package_of(module):
    return module.split(".")[1] if module.startswith("hoglbp_torch.") else None


def test_no_import_goes_upward_or_sideways(imports):
    height = {name: -number for number, names in enumerate(LAYERS) for name in names}
    height[None] = -len(LAYERS)
    for module, others in imports.items():
        own = package_of(module)
        assert own == "cli" or "hoglbp_torch" not in others, module
        for other in others:
            assert package_of(other) == own or height[package_of(other)] < height[own], (
                module,
                other,
            )


def test_there_is_no_import_circle(imports):
    assert list(graphlib.TopologicalSorter(imports).static_order())  # a circle raises


def test_numba_is_met_in_the_kernels_alone(imports):
    users = {package_of(module) for module in imports if imports[module] & {"numba", "llvmlite"}}
    assert users == {"kernels"}


def test_no_two_modules_have_one_name():
    names = Counter(file.name for file in (ROOT / "hoglbp_torch").rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]


def test_the_commands_stay_thin():
    files = (ROOT / "hoglbp_torch/cli").rglob("*.py")
    assert sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files) < 700


def test_the_feature_and_the_learner_of_the_architecture_page_work(tmp_path, stripes):
    package = shutil.copytree(ROOT / "hoglbp_torch", tmp_path / "hoglbp_torch")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```py\n# hoglbp_torch/(\S+)\n(.*?)```", page, re.DOTALL):
        (package / name).write_text(code, encoding="utf-8")
    catalogue = package / "classify/catalogue.py"
    lines = re.findall(r'`("[\w-]+": "hoglbp_torch\S+",)`', page)
    text = catalogue.read_text()
    for table, line in zip(["FEATURES", "LEARNERS"], lines, strict=True):
        text = re.sub(f"(^{table}.*)", rf"\1\n    {line}", text, flags=re.MULTILINE)
    catalogue.write_text(text)

    def hoglbp(*arguments):
        command = [sys.executable, "-m", "hoglbp_torch", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    hoglbp(
        "train",
        "--data",
        stripes,
        "--feature",
        "row-means+lbp",
        "--learner",
        "nearest-mean",
        "--set",
        "row-means.bands=32",
        "--out",
        "run",
    )
    assert "bands = 32" in (tmp_path / "run/config.toml").read_text()
    assert json.loads(hoglbp("evaluate", "run", "--json"))["accuracy"] == 1
    assert "row-means" in hoglbp("train", "--help")
