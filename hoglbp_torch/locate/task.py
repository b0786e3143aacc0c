"""Locating by colour, as `train` and `evaluate` see it."""

from hoglbp_torch.locate.model import Locator
from hoglbp_torch.locate.scoring import assess, test_set
from hoglbp_torch.locate.settings import LocatorConfig
from hoglbp_torch.locate.training import LocatorTrainer
from hoglbp_torch.task.protocol import Task

TASK = Task(LocatorConfig, Locator, LocatorTrainer, test_set, assess)
