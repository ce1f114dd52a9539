"""Arrow's types: values to and from Python, and one schema for many tables."""
