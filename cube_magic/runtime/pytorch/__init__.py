"""What a launch owes to PyTorch: to its tensors, its tracers, autograd and `torch.compile`."""
