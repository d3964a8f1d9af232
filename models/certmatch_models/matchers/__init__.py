"""From two images' points to partners."""
