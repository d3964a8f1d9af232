"""Scenes beside OpenCV's ratio test, and points transferred: python -m benchmarks.scenes [part ...]

With --tuning it runs on the pairs that may choose settings, in place of those that are scored.
"""

from argparse import ArgumentParser

from benchmarks import scene_matches, scene_speed, transfer
from benchmarks.report import print_hardware
from certmatch import Local

PARTS = {
    "speed": scene_speed.beside_opencv,  # first, while no cached features add to the memory
    "matches": scene_matches.beside_the_ratio_test,
    "multimodal": scene_matches.across_modalities,
    "unrelated": scene_matches.between_objects,
    "transfer": transfer.within_scenes,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--tuning", action="store_true")
    arguments, local = parser.parse_args(), Local()
    print_hardware()
    for part in arguments.parts or PARTS:
        PARTS[part](local, arguments.tuning)


if __name__ == "__main__":
    main()
