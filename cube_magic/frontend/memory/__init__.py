"""Buffers and their views."""
