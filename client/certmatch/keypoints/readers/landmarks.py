"""The text formats of morphometrics and of face alignment: TPS, and `.pts`."""

import re
from dataclasses import dataclass, field

from certmatch.keypoints.cells import Row, lines_of, split_table
from certmatch.keypoints.objects import Keypoints, Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

SETTING = re.compile(r"""\s*"?([a-z_]\w*)\s*[=:](.*)""", re.IGNORECASE)
PADDING = '\t ,;"'  # which a spreadsheet leaves


@dataclass
class Block:
    """The settings that follow a count of points, and those points."""

    line: int
    settings: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def marks(self, count: str) -> list[tuple[float | None, float | None]]:
        if str(len(self.rows)) != self.settings[count]:
            said = shortened(self.settings[count])
            raise ValueError(f"line {self.line} announces {said} points, and {len(self.rows)} follow")
        for row in self.rows:
            if any(row.cells[2:]):
                raise ValueError(f"{row} holds more than x and y; 3D landmarks are not pixels")
        return [row.pair(0, 1) for row in self.rows]


def read_tps(source: Source) -> Objects | None:
    if source.is_json or not re.search(r'(?im)^[ \t"]*LM3?[ \t]*=', source.text):
        return None
    return numbered(map(specimen_of, tps_blocks(source)))


def tps_blocks(source: Source) -> list[Block]:
    blocks = _blocks(source.text, ("lm", "lm3"))
    if any("lm3" in block.settings for block in blocks):
        raise ValueError("LM3 holds 3D landmarks, which are not pixels of an image")
    return blocks


def read_pts(source: Source) -> Objects | None:
    if source.is_json or not re.search(r'(?im)^[ \t"]*n_points[ \t]*:', source.text):
        return None
    blocks = _blocks(re.sub("[{}]", "", source.text), ("n_points",))
    return numbered(marked(block.marks("n_points"), frame="one_based") for block in blocks)


def _blocks(text: str, counts: tuple[str, ...]) -> list[Block]:
    lines, blocks = [line.rstrip() for line in lines_of(text)], []
    settings = [SETTING.match(line) for line in lines]
    numbers = "\n".join("" if setting else line for line, setting in zip(lines, settings, strict=True))
    rows = {row.line: row for row in split_table(numbers) if not row.is_comment}
    for number, setting in enumerate(settings, 1):
        if setting and setting[1].lower() in counts:
            blocks.append(Block(number))
        if blocks and setting:
            blocks[-1].settings[setting[1].lower()] = setting[2].strip(PADDING)
        elif blocks and number in rows and len(blocks[-1].settings) == 1:  # later rows are curves
            blocks[-1].rows.append(rows[number])
    return blocks


def specimen_of(block: Block) -> Keypoints:
    image = block.settings.get("image") or None
    name = " in ".join(
        map(shortened, filter(None, (f"specimen {block.settings.get('id', '')}".strip(), image)))
    )
    found = marked(block.marks("lm"), image_name=image, name=name, frame="y_up")
    unused = [setting.upper() for setting in ("curves", "outlines", "scale") if setting in block.settings]
    return found.noting(*(f"{setting} was not used" for setting in unused))
