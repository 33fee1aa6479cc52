"""Stages that add the barriers, waits and run-time checks that a kernel needs to be right."""

from cube_magic.synchronization.convergence.stage import check_convergence
from cube_magic.synchronization.copy_commits import commit_before_waits
from cube_magic.synchronization.lifetimes import separate_lifetimes

__all__ = ["check_convergence", "commit_before_waits", "separate_lifetimes"]
