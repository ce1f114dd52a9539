"""The compiled loops of curation, and the Unicode tables that they read."""
