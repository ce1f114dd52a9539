"""Resolving, downloading and storing the locked toolchain and its wheels."""
