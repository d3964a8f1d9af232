"""A quick look at two images, which spares a job the search for a warp between two different objects.

The thresholds were chosen on the pairs that the scorers were fitted on.
"""

import numpy as np

from certmatch_models.pair.appearance import SIFT_SIDE, Appearance
from certmatch_models.pair.mosaic import FAR_LARGER
from certmatch_models.pair.search import ON_PLANE, coarsely_refined, matches_both_ways
from certmatch_models.pair.sweeps import UPRIGHT, rough_alignments

RELATED = 0.97
# The more alike two objects look, the more of their detail agrees by chance. These are for ordinary objects,
# and for specimens that look nearly the same.
BEST_COSINE, MATCHES_ON_A_PLANE, PATCHES_AGREEING = (0.87, 0.93), (7, 28), (0.25, 0.7)


def shows_two_objects(appearance: Appearance, only_specimens: bool) -> bool:
    """They are of one kind, and neither SIFT nor the edges suggest a warp. A plane at a steep slant passes
    for two ordinary objects too, but never for specimens. The backbone comes last: a scene needs none."""
    canvases, extents = appearance.canvases, [max(one.extent) for one in appearance.cells.views]
    if max(extents) > FAR_LARGER * min(extents):
        return False
    matches = max(matches_both_ways(canvases, SIFT_SIDE), key=len)
    plane = matches.homography(ON_PLANE)
    on_plane = 0 if plane is None else (matches.errors(plane) < ON_PLANE).sum()
    if on_plane >= max(MATCHES_ON_A_PLANE):
        return False
    (rough,) = rough_alignments(*canvases, UPRIGHT, 1)
    _, agreeing = coarsely_refined(canvases, rough)
    if agreeing >= max(PATCHES_AGREEING):
        return False
    best = appearance.cells.best_cosine
    return bool(
        appearance.related >= RELATED
        and (best >= BEST_COSINE[1] or not only_specimens)
        and on_plane < np.interp(best, BEST_COSINE, MATCHES_ON_A_PLANE)
        and agreeing < np.interp(best, BEST_COSINE, PATCHES_AGREEING)
    )
