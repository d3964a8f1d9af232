"""The model `dense`, and the proof that its match survives a stated error."""
