"""`taijax check`, `taijax debug`, `taijax ir`, `breakpoint()` and `ti.trace`."""
