"""What `Client` and `AsyncClient` say to a service. Nothing here does any input or output itself."""
