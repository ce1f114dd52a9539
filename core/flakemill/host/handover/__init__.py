"""Taking results out of the store, for others to use."""
