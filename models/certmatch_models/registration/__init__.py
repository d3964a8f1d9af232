"""One transform between two views of a scene, and how wrong it can be."""
