"""Accesses to memory that an asynchronous copy or a `wgmma` may still be using."""
