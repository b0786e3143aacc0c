from hoglbp_torch.data.formats.yolo import names_around as names_around
