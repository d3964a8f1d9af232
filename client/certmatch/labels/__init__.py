"""Labelling, for `certmatch transfer` and the page alike. Start with `model.py`."""
