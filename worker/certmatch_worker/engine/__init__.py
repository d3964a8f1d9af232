"""One request to one result. It knows nothing of stores or queues.

`choice` picks the model, and `run_job` the kind of job: `match`, `transfer` or `detect`. A match goes through
`resolve`, `tally` (which selects the core and counts) and `report`.
"""
