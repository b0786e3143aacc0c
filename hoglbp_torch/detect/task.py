"""Detection, as `train` and `evaluate` see it."""

from hoglbp_torch.detect.model import Detector
from hoglbp_torch.detect.scoring import assess, test_set
from hoglbp_torch.detect.settings import DetectorConfig
from hoglbp_torch.detect.training import DetectorTrainer
from hoglbp_torch.task.protocol import Task

TASK = Task(DetectorConfig, Detector, DetectorTrainer, test_set, assess, ranks=True)
