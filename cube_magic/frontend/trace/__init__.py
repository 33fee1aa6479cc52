"""Running a function once: values, variables, control flow, and where paths meet."""
