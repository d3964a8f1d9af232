"""Matches beyond the dominant surface, which are too scattered to confirm each other. The epipolar geometry
confirms them instead."""

import cv2
import numpy as np

from certmatch_models.pair.canvas import Canvas
from certmatch_models.pair.matches import NO_MATCHES, Matches
from certmatch_models.pair.sift_matching import clear_matches, features_at

SIDE = 900  # pixels, at which SIFT looks
ON_ITS_LINE, OFF_THE_PLANE = 1.0, 10  # pixels, on a canvas of 800
FEWEST, LEAST_SHARE = 15, 0.1  # of the candidates off the plane; by chance a few in a hundred fit


def matches_off_the_plane(a: Canvas, b: Canvas, known: Matches, plane: np.ndarray) -> Matches:
    """None unless many agree on one rigid scene, with each other and with the `known` ones."""
    pixel, found = max(max(b.size) / 800, 1), clear_matches(features_at(a, SIDE), features_at(b, SIDE))
    found = found[~(a.hides(found.a) | b.hides(found.b)) & (found.errors(plane) > OFF_THE_PLANE * pixel)]
    if len(found) < FEWEST:
        return NO_MATCHES
    # A few of the plane's matches fix it, and more would drown the rest.
    both = found + known[np.arange(0, len(known), len(known) // len(found) + 1)]
    fits = cv2.findFundamentalMat(both.a, both.b, cv2.USAC_MAGSAC, ON_ITS_LINE * pixel, 0.9999, 10_000)[1]
    if fits is None or fits[len(found) :].mean() < 0.7:
        return NO_MATCHES
    confirmed = found[fits[: len(found), 0] > 0]
    return confirmed if len(confirmed) >= max(FEWEST, LEAST_SHARE * len(found)) else NO_MATCHES
