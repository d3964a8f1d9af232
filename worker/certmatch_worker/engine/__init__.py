"""One request to one result. It knows nothing of stores or queues."""
