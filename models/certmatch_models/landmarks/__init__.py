"""Transferring points between two objects of one kind."""
