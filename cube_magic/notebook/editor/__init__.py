"""Tab, Shift-Tab and `?` for what no namespace holds yet: the language's names, a kernel's variables, and flags."""
