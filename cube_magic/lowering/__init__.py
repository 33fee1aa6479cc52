"""Passes that turn the final IR into what one back end can print. Each back end lists those that it needs."""
