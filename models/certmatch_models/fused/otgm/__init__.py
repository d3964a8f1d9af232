"""OTGM's inference, one sample at a time. `matchers/otgm` defines it, and the tests hold the two equal."""
