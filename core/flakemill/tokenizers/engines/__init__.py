"""What runs a vocabulary: the compiled core or the library. The plain reference is for tests."""
