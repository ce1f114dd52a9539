"""Curating text: quality, language, personal data, near duplicates and contamination."""
