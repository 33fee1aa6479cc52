"""What the tensor cores and the copy engine take."""
