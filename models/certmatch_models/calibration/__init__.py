"""From signals to probabilities and error distributions. Nothing here knows of images."""
