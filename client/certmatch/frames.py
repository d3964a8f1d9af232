"""The frames in which tools write points, by the words with which a caller states one."""

import re
from dataclasses import dataclass

import numpy as np

PIXELS = "pixels"
# How far the first pixel's centre is from ours, at (0.5, 0.5).
SHIFTS = {"pixel_centres": 0.5, "one_based": -0.5}
WHOLES = {"normalised": 1, "percent": 100}
UNITS = (PIXELS, *WHOLES, *SHIFTS)
WORDS = (*UNITS, "y_up", "row_column")
SPELLINGS = {"normalized": "normalised", "pixel_centers": "pixel_centres"}


@dataclass(frozen=True)
class Frame:
    unit: str = PIXELS
    y_up: bool = False
    row_column: bool = False

    @classmethod
    def named(cls, text: str) -> "Frame":
        """Such as `normalised, y_up`."""
        words = {
            SPELLINGS.get(word, word) for word in re.findall(r"[^\s,+]+", text.lower().replace("-", "_"))
        }
        units = words.intersection(UNITS)
        if not words or len(units) > 1 or words.difference(WORDS):
            raise ValueError(
                f"a frame is one of {', '.join(UNITS)}, with y_up or row_column or both after it"
            )
        return cls(units.pop() if units else PIXELS, "y_up" in words, "row_column" in words)

    def __str__(self) -> str:
        return ",".join([self.unit, *["y_up"] * self.y_up, *["row_column"] * self.row_column])

    @property
    def changes_points(self) -> bool:
        return self != Frame()

    def to_pixels(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """(n, 2) in this frame to (x, y) from the top left corner of an image of (width, height)."""
        points = points[:, ::-1] if self.row_column else points
        points = points * size / WHOLES[self.unit] if self.unit in WHOLES else points
        points = points + SHIFTS.get(self.unit, 0)
        points = points * (1, -1) + (0, size[1]) if self.y_up else points
        return points.round(9)  # so that 0.55 of 400 is 220

    def notes(self, size: tuple[int, int]) -> list[str]:
        done = {
            "row and column were swapped to x and y": self.row_column,
            f"{self.unit} coordinates were scaled to the {size[0]} x {size[1]} image": self.unit in WHOLES,
            f"coordinates were shifted by {SHIFTS.get(self.unit, 0):+g} pixels": self.unit in SHIFTS,
            "y ran up from the bottom, and was turned to run down": self.y_up,
        }
        return [note for note, applies in done.items() if applies]
