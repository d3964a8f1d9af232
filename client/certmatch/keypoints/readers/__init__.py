"""One small reader for each format. `formats.py` lists them."""
