"""What runs a vocabulary: the compiled core, its plain reference, or the library."""
