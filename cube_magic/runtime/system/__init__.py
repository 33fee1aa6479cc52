"""What this machine has: the disk cache, the installed packages and NVIDIA's driver."""
