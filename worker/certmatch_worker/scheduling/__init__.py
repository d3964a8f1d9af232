"""Which job a worker takes next, and how workers share a long one."""
