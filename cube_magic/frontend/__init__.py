"""Python syntax to IR, with compile-time evaluation."""

from cube_magic.frontend.translation import translate

__all__ = ["translate"]
