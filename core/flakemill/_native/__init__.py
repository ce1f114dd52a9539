"""Native code that several folders share: reading texts in place, and character classes."""
