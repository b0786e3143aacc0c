"""Triton kernels, for CUDA.

Each has the name and arguments of its torch definition. It gives a tensor, or None for arguments
that it was not written for. A thread owns its outputs and gathers their inputs, so there are no
atomic sums, and results never vary from run to run.

Inside a kernel, a tuple of tensors is a row of registers in each thread. Names in capitals are
constants of the compiled code.
"""

# The primitives that have a kernel here, and the module of each.
MODULES = {
    "planar_bytes": "pixel_triton",
    "as_grey": "pixel_triton",
    "halved": "pixel_triton",
    "painted": "pixel_triton",
    "sobel_cells": "histogram_triton",
    "fhog_histograms": "histogram_triton",
    "sift_histograms": "histogram_triton",
    "lbp_histograms": "lbp_triton",
    "unit_blocks": "descriptor_triton",
    "sift_descriptors": "descriptor_triton",
    "fhog_channels": "descriptor_triton",
    "described_cells": "descriptor_triton",
    "rectified_convolution": "convolution_triton",
    "greedy_suppression": "suppression_triton",
    "apply_rules": "perceptron_triton",
}
