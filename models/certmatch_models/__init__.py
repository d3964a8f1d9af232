"""The mathematics. Only `plugins` is public."""
