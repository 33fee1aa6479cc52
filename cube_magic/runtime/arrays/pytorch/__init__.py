"""What a launch owes to PyTorch: to its tensors, its tracers and autograd."""
