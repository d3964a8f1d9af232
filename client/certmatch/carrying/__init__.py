"""Carrying images, points and polygons across by a result's transform."""
