"""Bank conflicts and global transactions, by line."""
