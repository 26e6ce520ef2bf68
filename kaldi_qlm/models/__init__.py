"""Language models: the contracts, each model's inference, saving and loading. Never sees a lattice."""
