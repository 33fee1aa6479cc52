"""A kernel's compiled variants, and what is built from them."""
