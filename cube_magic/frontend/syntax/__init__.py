"""A rule for each kind of expression and statement."""
