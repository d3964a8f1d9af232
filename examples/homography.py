"""From two photos to a homography: python examples/homography.py [a.jpg b.jpg]"""

import sys
from pathlib import Path

import cv2

from certmatch import Local  # or Client, for a running service

EXAMPLE = Path(__file__).parent / "motorcycle"
photo_a, photo_b = sys.argv[1:] or (EXAMPLE / "left.jpg", EXAMPLE / "right.jpg")

points_a, points_b = Local().certify(photo_a, photo_b, model="scene", samples=0).trusted_points()
if len(points_a) < 4:
    sys.exit(f"a homography needs four matches, and {len(points_a)} are trusted")
homography, inliers = cv2.findHomography(points_a, points_b, cv2.USAC_MAGSAC, 3.0)
print(f"{len(points_a)} trusted matches, {inliers.sum()} of them on one plane:\n{homography.round(4)}")
