"""Running and gathering a step inside its derivation, and compiling Cython."""
