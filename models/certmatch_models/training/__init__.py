"""What `train`, `calibrate`, `evaluate` and `audit` run. No job imports any of it."""
