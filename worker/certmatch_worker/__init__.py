"""Keeps jobs (`jobs`, `stores`), runs them (`scheduling`, `processes`) and computes results (`engine`)."""
