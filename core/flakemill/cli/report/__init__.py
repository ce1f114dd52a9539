"""How results, builds and comparisons are presented, in the terminal and as a page."""
