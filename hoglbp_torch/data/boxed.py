from hoglbp_torch.data.dataset import Annotation as Annotation
from hoglbp_torch.data.dataset import Boxed as Boxed
