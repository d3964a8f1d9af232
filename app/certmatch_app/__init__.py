"""The front clients: routes, the page and the `certmatch` command."""
