"""The tables that the core normalises text by: NFC, BERT's rules and SentencePiece's character maps."""
