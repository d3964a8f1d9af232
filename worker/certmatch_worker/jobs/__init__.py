"""What is stored about a job, and its life cycle. Nothing here knows what a job computes."""
