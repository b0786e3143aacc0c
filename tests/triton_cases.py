"""Calls of every primitive that has a Triton kernel. As a program, it compiles them for an H100."""

import torch

from hoglbp_torch.detect.network.grid_perceptron import rectified_convolution
from hoglbp_torch.detect.proposals import greedy_suppression
from hoglbp_torch.features.cells import described_cells
from hoglbp_torch.features.fhog import fhog_channels, fhog_histograms
from hoglbp_torch.features.gradients import Sobel
from hoglbp_torch.features.hog_stages import sobel_cells, unit_blocks
from hoglbp_torch.features.lbp import lbp_histograms
from hoglbp_torch.features.pixels import as_grey, planar_bytes
from hoglbp_torch.features.sift import sift_descriptors, sift_histograms
from hoglbp_torch.features.warp import halved, painted
from hoglbp_torch.learners.epochs import apply_rules
from tests.helpers import hard_images


def uniform(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))


def rules(samples, units, outputs):
    x = uniform(samples, 9) / 2
    given = uniform(samples, units) - 0.4, x @ x.T + 1, uniform(samples, outputs).round()
    return *given, uniform(outputs, units) - 0.5, uniform(outputs), 0.1, torch.zeros(samples, units)


def layer(inputs, units, side, stride, dilation):
    filters = (uniform(side, side, inputs, units) - 0.5) / 4
    return uniform(2, 5, 7, inputs), filters, uniform(units) - 0.5, stride, dilation


def cases(height, width):
    """The primitive and its arguments, by name. Most images are of about this size."""
    colour = torch.stack([each.expand(3, -1, -1) for each in hard_images(height, width).values()])
    grey, sobel = colour[:, :1], Sobel().kernel
    odd_floats = torch.tensor([torch.nan, -0.01, 1.01, *(torch.arange(255) + 0.5) / 255])
    maps = [0.7, 0, -2, 0, 0.7, 1.5, 0.8, 0.6, 3, -0.6, 0.8, 9]
    corners = 40 * uniform(2, 60, 2)
    boxes = torch.cat([corners, corners + 3 + 12 * uniform(2, 60, 4)[..., 2:]], dim=2)
    ranked = boxes, uniform(2, 60).round().long(), uniform(2, 60, 1)[..., 0] > 0.2
    return {
        "bytes": (planar_bytes, odd_floats.view(1, 3, 2, -1)),
        "grey": (as_grey, colour),
        "halved": (halved, colour[:2]),
        "painted": (painted, [colour[0], colour[3]], maps, [1, 2, 9, 11, 10, 0, 7, 20], [18, 21]),
        "cells": (sobel_cells, colour, sobel, 8, 9, "split"),
        "whole votes": (sobel_cells, grey, sobel, 5, 6, "whole"),
        "Prewitt's cells": (sobel_cells, grey, sobel.clamp(-1, 1) * 0.75, 8, 9, "split"),
        "blocks": (unit_blocks, uniform(2, 5, 4, 9) * (uniform(2, 5, 1, 1) > 0.5), 2),
        "LBP": (lbp_histograms, grey, 16, 12, 192),
        "LBP of whole images": (lbp_histograms, grey[:3], height, width, 1),
        "FHOG's histograms": (fhog_histograms, colour, 4),
        "FHOG's channels": (fhog_channels, 99 * uniform(2, 3, 4, 18) ** 8),
        "described cells": (described_cells, colour[:4], uniform(3, 3) / 99),
        "described grey cells": (described_cells, grey[:1], uniform(3, 3) / 99),
        "SIFT's histograms": (sift_histograms, grey, 3),
        "SIFT": (sift_descriptors, uniform(2, 9, 10, 8) ** 4, 2, 1, False),
        "root SIFT": (sift_descriptors, uniform(2, 6, 7, 8) ** 4, 1, 2, True),
        "strided layer": (rectified_convolution, *layer(24, 48, 3, 2, 1)),
        "dilated layer": (rectified_convolution, *layer(24, 48, 3, 1, 2)),
        "suppression": (greedy_suppression, *ranked, 0.3, 0.8, True),
        "rules": (apply_rules, *rules(19, 130, 1)),
        "rules for classes": (apply_rules, *rules(5, 20, 3)),
    }


class AbsentH100:
    """As much of Triton's driver as compiling needs."""

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_all():
    from triton.runtime import JITFunction, driver

    def compile_only(self, *arguments, run=JITFunction.run, **options):
        binary = run(self, *arguments, **options | {"warmup": True})
        print(binary.name, len(binary.asm["cubin"]))

    driver.set_active(AbsentH100())
    JITFunction.run = compile_only
    for primitive, *arguments in cases(19, 27).values():
        assert primitive.on_cuda.kernel(*arguments) is not None


if __name__ == "__main__":
    compile_all()
