"""Pairs of images with a known truth, made from photos."""
