"""Job records, stores, leases and the two ways of running. It does not know what a job computes."""
