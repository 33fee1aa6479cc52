"""What orders one access before another: barriers, barrier objects, fences and atomics."""
