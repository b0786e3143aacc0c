"""Where are the objects of this shape? Templates propose windows, and a perceptron checks them."""

from hoglbp_torch.models.detector.model import Detector as Detector
