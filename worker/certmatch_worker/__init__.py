"""A job's life (`queue`), and what it computes (`engine`). `process` joins the two."""
