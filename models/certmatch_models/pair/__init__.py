"""One analysis of two images: hypotheses, the evidence for each, and a verdict. It never sees a keypoint."""
