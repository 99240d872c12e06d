"""Random stencil programs, arguments and schedules, and the comparison of a compiled function with the plain one."""
