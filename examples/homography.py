"""From two photos to a homography: python examples/homography.py a.jpg b.jpg"""

import sys

from certmatch import Local  # or Client, for a running service

print(transform := Local().certify(*sys.argv[1:3], transform="homography", samples=0).transform)
