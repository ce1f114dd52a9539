"""The compiled encoder, decoder and trainer, and the tables that they read."""
