"""The figures of each kind of result. Each module has `plot`, which draws the main one."""
