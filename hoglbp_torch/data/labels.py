from hoglbp_torch.data.names import Label as Label
from hoglbp_torch.data.names import in_order as in_order
from hoglbp_torch.data.names import plain_labels as plain_labels
