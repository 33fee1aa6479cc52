"""What Python itself evaluates at compile time, and what the kernel then depends on."""
