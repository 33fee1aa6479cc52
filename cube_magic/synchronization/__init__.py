"""Stages that keep units in order. They add what a kernel needs to be right, and refuse or test what it assumes."""

from cube_magic.synchronization.attendance import check_attendance
from cube_magic.synchronization.copies import commit_before_waits, refuse_unawaited_copies
from cube_magic.synchronization.lives import separate_lives

__all__ = ["check_attendance", "commit_before_waits", "refuse_unawaited_copies", "separate_lives"]
