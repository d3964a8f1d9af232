"""Starting, waking and watching workers: under Celery, or as children of the API."""
