"""The front doors: routes, the page and the `certmatch` command."""
