"""Triton's kernels equal their definitions: on a GPU, or else in Triton's interpreter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from hoglbp_torch.kernels import cuda
from hoglbp_torch.kernels.cuda.guard import GuardedKernel
from tests.triton_cases import cases

pytest.importorskip("triton")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = [(19, 27), (160, 96), (481, 643)] if DEVICE == "cuda" else [(19, 27)]
CASES = {size: cases(*size) for size in SIZES}


def copied(arguments, device):
    return tree_map_only(torch.Tensor, lambda each: each.to(device, copy=True), arguments)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("name", CASES[SIZES[0]])
def test_a_kernel_equals_its_definition(name, size):
    primitive, *arguments = CASES[size][name]
    ours, theirs = copied(arguments, DEVICE), copied(arguments, "cpu")
    result, wanted = primitive.on_cuda.kernel(*ours), primitive.definition(*theirs)
    assert result.is_contiguous()
    if name == "painted":  # a sample halfway between two levels may round either way
        assert_close(result.cpu(), wanted, rtol=0, atol=1)
        assert (result.cpu() != wanted).float().mean() < 0.02
    else:
        tolerance = 2e-6 * max(wanted.max().item(), 1)
        assert_close(result.cpu(), wanted, rtol=0, atol=tolerance)
    for position in primitive.on_cuda.mutated:
        assert_close(ours[position].cpu(), theirs[position], rtol=0, atol=1e-6)


def test_every_kernel_has_a_case_and_compiles_for_an_h100():
    assert {case[0].__name__ for case in CASES[SIZES[0]].values()} == set(cuda.MODULES)
    done = subprocess.run(
        [sys.executable, "-m", "tests.triton_cases"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    sources = "".join(file.read_text() for file in Path(cuda.__file__).parent.glob("*.py"))
    compiled = {line.split()[0] for line in done.stdout.splitlines()}
    assert compiled == set(re.findall(r"@kernel\ndef (\w+)", sources))


class Counter:
    """A definition that adds 1 to a tensor in place, and gives twice its other argument."""

    def __init__(self, factor=2, increment=1):
        self.calls, self.factor, self.increment = 0, factor, increment

    def __call__(self, values, total, setting):
        self.calls += 1
        total += self.increment
        return values * self.factor


def guarded(kernel):
    guard = GuardedKernel("module:function", Counter(), mutated=[1])
    guard.kernel = kernel
    return guard


def test_a_kernel_is_checked_once_for_each_setting_and_not_on_a_blank_image():
    guard, total = guarded(Counter()), torch.zeros(1)
    for value, setting, checks in (0, 8, 1), (1, 8, 2), (1, 8, 2), (1, 4, 3):
        assert guard(torch.full((3,), value), total, setting).tolist() == [2 * value] * 3
        assert guard.definition.calls == checks
    assert total == 4


def cannot_compile(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (Counter(factor=2.1), "differs"),
        (Counter(increment=2), "differs"),
        (cannot_compile, "C com"),
    ],
)
def test_the_definition_replaces_a_kernel_that_fails(kernel, reason):
    guard, total = guarded(kernel), torch.zeros(1)
    with pytest.warns(UserWarning, match=reason) as warnings:
        results = [guard(torch.ones(1), total, 8).item() for _ in range(2)]
    assert (results, total, len(warnings)) == ([2, 2], 2, 1)


def test_the_definition_runs_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    guard = GuardedKernel("pixel_triton:as_grey", Counter(), mutated=[])
    assert guard(torch.ones(1), torch.zeros(1), 8) == 2
