"""Classification, as `train` and `evaluate` see it."""

from hoglbp_torch.classify.model import Classifier
from hoglbp_torch.classify.scoring import assess, test_set
from hoglbp_torch.classify.settings import ClassifierConfig
from hoglbp_torch.classify.training import ClassifierTrainer
from hoglbp_torch.task.protocol import Task

TASK = Task(ClassifierConfig, Classifier, ClassifierTrainer, test_set, assess)
