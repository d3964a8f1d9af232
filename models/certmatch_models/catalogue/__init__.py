"""Which models exist, and their files. Nothing here needs torch."""
