"""From `kernel[cube_count, cube_dim](*args)` to a run: by the slow path once, and then by a fast one."""
