"""The compiled encoder, decoder and trainer."""
