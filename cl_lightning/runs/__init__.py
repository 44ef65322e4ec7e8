"""Training into a run folder, and all that can be done with one."""
