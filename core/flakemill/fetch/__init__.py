"""Pinned downloads and unpacking, on the host or in a derivation."""
