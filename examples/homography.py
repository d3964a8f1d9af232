"""Fit a homography to the trusted matches alone. Needs a running service, and opencv-python."""

import sys
from pathlib import Path

import cv2

from certmatch import Client

PAIR = Path(__file__).parent / "motorcycle"

with Client(*sys.argv[1:]) as client:
    result = client.certify(PAIR / "left.jpg", PAIR / "left.json", PAIR / "right.jpg", PAIR / "right.json")

points_a, points_b = result.trusted_points()
if len(points_a) < 4:
    sys.exit(f"a homography needs four matches, and {len(points_a)} are trusted")
homography, inliers = cv2.findHomography(points_a, points_b, cv2.RANSAC, 5.0)
print(f"{len(points_a)} trusted matches, {inliers.sum()} of them on one plane:\n{homography.round(4)}")
