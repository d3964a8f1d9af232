"""From an image to features at its points."""
