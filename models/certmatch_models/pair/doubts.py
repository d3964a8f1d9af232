"""What a caller is told of a verdict that falls short."""

from certmatch_models.matchers.protocol import Doubt

HIGH_RIVAL, STILL = 0.6, 1.0  # of the signals `rival` and `moves`

NO_WARP = Doubt(
    "No warp was found between the images, so nothing is matched: they may not overlap, or may differ too "
    "much in viewpoint or appearance. For two different objects of one kind, use the model auto or otgm, "
    "or with max_error leave allow_unmatched off.",
    explains_no_match=True,
)
AMBIGUOUS = Doubt(
    "The scene repeats or is symmetric, so other warps fit about as well. Include some surroundings that "
    "both images show.",
    explains_no_match=True,
)
FIXED_TO_THE_CAMERA = Doubt(
    "What agrees lies in the same place on both images and leaves much unexplained, so it may be fixed to "
    "the camera. Make such marks transparent.",
    explains_no_match=True,
)
WEAK = Doubt(
    "Too little agrees to be sure that the images show one scene. If they show two objects of one kind, the "
    "model otgm does better on a few landmarks.",
    explains_no_match=True,
)
NOTHING_DISTINCT = Doubt(
    "What the images have in common is fixed to the camera, or looks the same all over, as noise, sky, "
    "gravel and patterns do. So the confidence is low."
)


def about(signals: dict[str, float]) -> Doubt:
    """Of a hypothesis with those signals."""
    if signals["rival_1"] > HIGH_RIVAL and signals["agreement_1"] > 0.3:
        return AMBIGUOUS
    return FIXED_TO_THE_CAMERA if signals["moves"] < STILL else WEAK
