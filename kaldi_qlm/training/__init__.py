"""Training language models: the networks, the one loop, and n-gram estimation."""
