"""Real services under costly input, a flood, a full store and random kills."""
