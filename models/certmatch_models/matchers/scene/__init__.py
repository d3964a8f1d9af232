"""Two views of one scene: a warp from the images alone, and the mutual-nearest rule on it."""
