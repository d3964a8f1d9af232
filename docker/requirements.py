"""Prints what an image installs, from pyproject.toml: `python requirements.py api`, or `worker`."""

import re
import sys
import tomllib
from pathlib import Path

FOR_WORKERS_ONLY = {"numba", "opencv-python-headless", "pygmtools", "scikit-image", "torch"}

for line in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    if sys.argv[1] == "worker" or re.split(r"[^\w-]", line)[0] not in FOR_WORKERS_ONLY:
        print(line)
