"""Fixed features as `nn.Module` layers: tensors in, tensors out."""
