import sys

from certmatch.cli import main

sys.exit(main())
