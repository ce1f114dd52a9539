"""Results: their manifest, and opening, measuring and comparing what they hold.

Importing this package must not load NumPy, as a build with nothing to do reads a manifest.
"""

from flakemill.results.checked import load

__all__ = ["load"]
