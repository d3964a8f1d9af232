"""Each part, in both ways of running. Name parts to run only those."""

import sys

from benchmarks.report import header, print_hardware
from benchmarks.soak import flood, full_store, inputs, kills, webhooks

PARTS = {
    "inputs": inputs.run,
    "flood": flood.run,
    "full": full_store.run,
    "kills": kills.run,
    "webhooks": webhooks.run,
}

if __name__ == "__main__":
    print_hardware()
    for name in sys.argv[1:] or PARTS:
        header("way", name, "measured")
        for way, workers in (("embedded", 0), ("Celery", 2)):
            PARTS[name](way, workers)
