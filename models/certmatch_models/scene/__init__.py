"""Two views of one scene: a field from the images alone, and the mutual-nearest rule on it."""
