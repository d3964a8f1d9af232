"""The commands that work on labelled data: `train`, `calibrate`, `evaluate` and `audit`."""
