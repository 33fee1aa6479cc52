"""What is imitated of Python's objects, where they meet run-time values."""
