"""The compiled kernels may speed things up, and may do nothing else."""

import subprocess
import sys
import textwrap

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close

from hoglbp_torch import FHOG, HOG, HOGLBP, DenseSIFT, Grey, InputError, Lab, Sobel, Steerable
from hoglbp_torch.features.lookup import look_up
from hoglbp_torch.kernels.jit import callback, inline, kernel
from tests.helpers import noise

IMAGES = noise(2, 3, 32, 32)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")


def succeeds(*pieces):
    program = "\n".join(map(textwrap.dedent, pieces))
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done


def test_hog_prints_its_stages_and_is_their_composition():
    hog = HOG()
    for words in "[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]", "OrientationBinning(cell=8", "block=2":
        assert words in str(hog)
    assert_close(hog.normalisation(hog.binning(hog.sobel(IMAGES))).flatten(1), hog(IMAGES))


def test_a_changed_kernel_a_replaced_stage_and_a_hook_all_count():
    hog = HOG()
    seen = []
    hog.sobel.kernel.clamp_(-1, 1)  # Prewitt's
    assert not torch.allclose(hog(IMAGES), HOG()(IMAGES), atol=0.01)
    assert_close(hog.cells(IMAGES), hog.binning(hog.sobel(IMAGES)))
    hog.sobel.register_forward_hook(lambda _, __, maps: seen.append(maps.shape))
    hog.normalisation = torch.nn.Identity()
    assert hog(IMAGES).shape == (2, 4 * 4 * 9)
    assert seen == [(2, 3, 32, 32)]


def test_the_stages_of_another_hog_and_a_learnt_kernel_count():
    hog = HOG()
    hog.binning = HOG(voting="whole").binning
    assert torch.equal(hog(IMAGES), HOG(voting="whole")(IMAGES))
    hog.sobel.kernel.requires_grad_()
    assert hog(IMAGES).requires_grad
    hog = HOG()
    hog.normalisation = HOG(block=5).normalisation
    with pytest.raises(InputError, match="at least 5 rows"):
        hog(IMAGES)


def test_a_kernel_is_never_given_a_shape_that_it_does_not_expect():
    normalise = HOG().normalisation
    with pytest.raises(InputError, match="at least 2 rows"):
        normalise(torch.ones(1, 1, 5, 9))
    doubles = torch.ones(1, 2, 2, 9).double()
    assert_close(normalise(doubles), torch.full((1, 1, 1, 36), 1 / 6).double())
    with pytest.raises(ValueError, match="unpack"):  # from the definition, not from stray memory
        look_up(noise(1, 1, 8, 8), noise(1, 3, 256), noise(64**3), 1)
    with pytest.raises(InputError, match="cell"):
        HOG(cell=2.5)


@pytest.mark.parametrize("compiled", [kernel, callback])
def test_a_kernel_that_the_next_process_would_compile_again_is_refused(compiled):
    step = inline(lambda: 1)
    with pytest.raises(TypeError, match="its closure holds step"):
        compiled()(lambda: step() + 1)


@pytest.mark.parametrize(
    "layer",
    [Grey(), Sobel(), HOG(), HOGLBP(), FHOG(), DenseSIFT(), Steerable(), Lab()],
    ids=lambda layer: type(layer).__name__,
)
def test_every_way_of_differentiating_agrees(layer):
    images = IMAGES / 255
    direction = noise(2, 3, 32, 32, seed=1) / 255 - 0.5

    def total(images):
        values = layer(images)
        return values.square().sum() + values.sum()

    leaf = images.clone().requires_grad_()
    [gradient] = torch.autograd.grad(total(leaf), leaf)
    wanted = (gradient * direction).sum()
    assert wanted != 0
    assert_close(func.jvp(total, (images,), (direction,))[1], wanted, rtol=1e-3, atol=1e-3)
    with torch.no_grad(), forward_ad.dual_level():
        slope = forward_ad.unpack_dual(total(forward_ad.make_dual(images, direction))).tangent
    assert_close(slope, wanted, rtol=1e-3, atol=1e-3)
    mapped = func.grad(lambda images: func.vmap(total)(images[:, None]).sum())(images)
    assert_close(mapped, gradient, rtol=1e-3, atol=1e-3 * gradient.abs().max().item())


def test_lab_takes_any_batch():
    free = ({0: torch.export.Dim("count", max=100)},)
    exported = torch.export.export(Lab(), (IMAGES,), dynamic_shapes=free).module()
    many = noise(50, 3, 32, 32)
    assert_close(exported(many), Lab()(many))
    assert Lab()(many[:0]).shape == (0, 3, 32, 32)
    large = noise(2, 3, 400, 400)  # done in pieces
    assert_close(Lab()(large)[1, :, -5:], Lab()(large[1:, :, -5:])[0])


USE = """
    import hoglbp_torch as hl, torch
    images = torch.randint(256, (8, 3, 160, 96), generator=torch.Generator(), dtype=torch.uint8)
    torch.testing.assert_close(hl.HOGLBP()(images), hl.HOGLBP(backend="torch")(images))
    brief = {"perceptron.hidden": 4, "perceptron.max_epochs": 2}
    model = hl.Classifier(hl.read_config("human", brief))
    assert len(model.fit(images, [0, 1] * 4)(images)) == len(hl.load("face")(images, 0)) == 8
"""


def test_it_works_where_the_library_of_torch_is_not_found():
    lose_it = """
        import ctypes, torch
        find = ctypes.CDLL
        ctypes.CDLL = lambda name, *rest, **more: find(None if "torch" in str(name) else name)
    """
    check = "from hoglbp_torch.kernels import threads; assert threads._parallel_for is None"
    succeeds(lose_it, USE, check)


def test_it_works_without_numba():
    assert "slower" in succeeds("import sys; sys.modules['numba'] = None", USE).stderr


@on_linux
@pytest.mark.parametrize("before", ["", "import hoglbp_torch", "work()"])
def test_a_forked_worker_finishes(before):
    start = """
        import multiprocessing, torch
        torch.set_num_threads(2)
        images = torch.rand(16, 3, 200, 200)  # this starts torch's threads

        def work():
            import hoglbp_torch as hl
            return hl.HOG()(images)[-1].tolist(), len(hl.load("pedestrian")(images[:1] * 1))

        images.mul_(0.5)
    """
    fork = """
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(work).get(100) == work()
        assert torch.get_num_threads() == 2
    """
    succeeds(start, before, fork)
