"""The network: fixed features in 4-pixel cells, and a perceptron slid over them.

Maps are N x rows x columns x channels throughout, which is how the features come.
"""

import math
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import NetworkSettings
from hoglbp_torch.features.cells import CELL, CHANNELS, described_cells
from hoglbp_torch.features.pixels import grey_levels, levels
from hoglbp_torch.kernels.dispatch import kernel_for, with_kernel

# The pixels from one place to the next
STRIDE = 8  # in the outputs,
COARSE = 16  # and in the deepest layers.

_RESUMED_LENGTH = 3.0  # of each unit's filter, when training goes on from earlier weights

# From red, green and blue to brightness and two colour differences, on about the scale of HOG.
_TO_COLOUR = [[0.0015, 0.007, -0.003], [0.0029, -0.0059, -0.0059], [0.0006, -0.0011, 0.0089]]


class CellFeatures(nn.Module):
    """Each cell's HOG, colour and contrast or, for comparison, its pixels."""

    to_colour: Tensor

    def __init__(self, settings: NetworkSettings, backend: Backend) -> None:
        super().__init__()
        self.kind, self.colour = settings.features, settings.colour
        self.backend = backend
        self.planes = 3 if self.colour else 1
        self.channels = CHANNELS if self.kind == "hog" else CELL * CELL * self.planes
        self.register_buffer("to_colour", torch.tensor(_TO_COLOUR), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if not self.colour and images.shape[1] == 3:
            images = grey_levels(images) / 255
        if self.kind == "pixels":
            pixels = levels(images).expand(-1, self.planes, -1, -1) / 64 - 2  # from -2 to 2
            return functional.pixel_unshuffle(pixels, CELL).permute(0, 2, 3, 1).contiguous()
        return described_cells(images, self.to_colour, backend=self.backend)

    def extra_repr(self) -> str:
        return f"{self.kind}, cell={CELL}, colour={self.colour}"


def _convolution(
    maps: Tensor, filters: Tensor, bias: Tensor | None, stride: int, dilation: int
) -> Tensor:
    padding = len(filters) // 2 * dilation
    weight = filters.permute(3, 2, 0, 1)
    return functional.conv2d(maps.permute(0, 3, 1, 2), weight, bias, stride, padding, dilation)


@with_kernel("convolution_kernels", batched=False)
def rectified_convolution(
    maps: Tensor, filters: Tensor, bias: Tensor, stride: int, dilation: int
) -> Tensor:
    sums = _convolution(maps, filters, bias, stride, dilation)
    return sums.relu().permute(0, 2, 3, 1).contiguous()


def _draw_uniform(weights: Tensor, bound: float, generator: torch.Generator) -> None:
    """The numbers are drawn on the CPU, so that a seed means the same on any device."""
    weights.copy_(torch.empty(weights.shape).uniform_(-bound, bound, generator=generator))


class Layer(nn.Module):
    """ReLU units that look at `side` x `side` places, with the same weights everywhere."""

    def __init__(
        self,
        inputs: int,
        units: int,
        side: int,
        backend: Backend,
        stride: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.zeros(side, side, inputs, units))
        self.bias = nn.Parameter(torch.zeros(units))
        self.stride, self.dilation = stride, dilation
        self.backend = backend
        self.norm: nn.BatchNorm2d | None = None  # only during training

    def forward(self, maps: Tensor) -> Tensor:
        if self.norm is None:
            settings = self.filters, self.bias, self.stride, self.dilation
            return rectified_convolution(maps, *settings, backend=self.backend)
        return self.norm(self._sums(maps)).relu_().permute(0, 2, 3, 1)

    def _sums(self, maps: Tensor) -> Tensor:
        """N x units x rows x columns. This kernel, unlike the others, gives gradients too."""
        kernel = kernel_for("winograd_kernels:convolution", maps.detach(), self.backend)
        sums = kernel(maps, self.filters, self.stride, self.dilation) if kernel else None
        if sums is None:
            return _convolution(maps, self.filters, None, self.stride, self.dilation)
        return sums.permute(0, 3, 1, 2)

    @torch.no_grad()
    def begin_training(self, generator: torch.Generator) -> None:
        """Draw the weights, and add batch normalisation."""
        _draw_uniform(self.filters, self.filters[..., 0].numel() ** -0.5, generator)
        self._add_norm()

    @torch.no_grad()
    def resume_training(self, maps: Tensor) -> None:
        """Add a batch normalisation under which these inputs give the same outputs as before."""
        variance, mean = torch.var_mean(self._sums(maps), dim=(0, 2, 3), correction=0)
        # A filter's length now sets only how fast it turns, so all are given the same.
        scale = _RESUMED_LENGTH / self.filters.flatten(0, 2).norm(dim=0).clamp(min=1e-6)
        self.filters.mul_(scale)

        norm = self._add_norm()
        norm.running_mean, norm.running_var = scale * mean, scale**2 * variance
        norm.weight.copy_((norm.running_var + norm.eps).sqrt() / scale)
        norm.bias.copy_(self.bias + mean)

    def _add_norm(self) -> nn.BatchNorm2d:
        self.norm = nn.BatchNorm2d(len(self.bias), momentum=0.03, device=self.bias.device)
        self.norm.num_batches_tracked = None  # the count is not needed, and would cost an operator
        return self.norm

    @torch.no_grad()
    def end_training(self) -> None:
        """Fold the normalisation into the weights."""
        norm = self.norm
        assert norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        self.filters.mul_(scale)
        self.bias.copy_(norm.bias - scale * norm.running_mean)
        del self.norm  # or torch would go on listing it
        self.norm = None

    def extra_repr(self) -> str:
        side, _, inputs, units = self.filters.shape
        steps = f"stride={self.stride}, dilation={self.dilation}"
        return f"{inputs} to {units}, {side} x {side}, {steps}"


class GridPerceptron(nn.Module):
    """Takes cells of features. Gives each class's logit and a box for every 8 x 8 pixels."""

    def __init__(
        self, inputs: int, classes: int, settings: NetworkSettings, backend: Backend
    ) -> None:
        super().__init__()
        narrow, middle, wide = settings.widths
        self.fine = nn.Sequential(
            Layer(inputs, narrow, 1, backend),
            Layer(narrow, middle, 3, backend, stride=2),
            Layer(middle, middle, 3, backend),
        )
        self.down = Layer(middle, wide, 3, backend, stride=2)
        self.coarse = nn.ModuleList(
            Layer(wide, wide, 3, backend, dilation=1 + number % 2)
            for number in range(settings.depth - 1)
        )
        self.up = Layer(wide, middle, 1, backend)
        self.head = Layer(middle, middle, 3, backend)
        self.weight = nn.Parameter(torch.zeros(classes + 4, middle))
        self.bias = nn.Parameter(torch.zeros(classes + 4))

    def forward(self, cells: Tensor) -> Tensor:
        fine = self.fine(cells)
        coarse = self.down(fine)  # these layers see the whole object and its surroundings
        for layer in self.coarse:
            coarse = coarse + layer(coarse)

        # Each coarse place is added to the 2 x 2 fine ones that it covers.
        enlarged = functional.interpolate(self.up(coarse).permute(0, 3, 1, 2), scale_factor=2.0)
        mixed = fine + enlarged.permute(0, 2, 3, 1)
        return functional.linear(self.head(mixed), self.weight, self.bias)

    def layers(self) -> list[Layer]:
        return [module for module in self.modules() if isinstance(module, Layer)]

    @torch.no_grad()
    def begin_training(self, generator: torch.Generator) -> None:
        for layer in self.layers():
            layer.begin_training(generator)
        _draw_uniform(self.weight, 0.015, generator)
        self.bias[:-4] = math.log(0.01)  # nearly every place is background

    @torch.no_grad()
    def resume_training(self, cells: Tensor) -> None:
        """Keep the weights, and fit each layer's normalisation to what these cells give it."""
        inputs: dict[Layer, Tensor] = {}

        def note(layer: Layer, arguments: tuple[Tensor]) -> None:
            [inputs[layer]] = arguments

        with ExitStack() as hooks:
            for layer in self.layers():
                hooks.enter_context(layer.register_forward_pre_hook(note))
            self(cells)
        for layer, maps in inputs.items():
            layer.resume_training(maps)

    def learnt_weights(self) -> tuple[list[Tensor], list[Tensor]]:
        """The layers' filters, and all else that training changes. Their biases come at its end."""
        layers = self.layers()
        norms = [each for layer in layers if layer.norm for each in layer.norm.parameters()]
        return [layer.filters for layer in layers], [*norms, self.weight, self.bias]

    def end_training(self) -> None:
        for layer in self.layers():
            layer.end_training()
