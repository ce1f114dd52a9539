"""How two results, or two builds, differ."""
