"""What `certmatch doctor` looks at. Each check yields facts, and faults with their remedies."""
