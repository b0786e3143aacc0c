from hoglbp_torch.data.images import from_pil as from_pil
from hoglbp_torch.data.images import to_pil as to_pil
