"""Data races between ordinary accesses and atomics."""
