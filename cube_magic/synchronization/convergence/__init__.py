"""Run-time checks that units reach an op together, where the compiler cannot prove it."""
