"""OTGM's inference on a CPU, one sample at a time. The tests hold it equal to the torch code above."""
