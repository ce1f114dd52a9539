"""Curating text: extraction, URLs, quality, language, scores, personal data, duplicates, contamination."""

from flakemill.curation.contamination import decontaminate
from flakemill.curation.duplicates import near_dedup
from flakemill.curation.extraction import extract_text
from flakemill.curation.language import keep_language
from flakemill.curation.personal_data import redact
from flakemill.curation.quality import keep_quality, quality_measures
from flakemill.curation.scores import score
from flakemill.curation.urls import keep_url

__all__ = [
    "decontaminate",
    "extract_text",
    "keep_language",
    "keep_quality",
    "keep_url",
    "near_dedup",
    "quality_measures",
    "redact",
    "score",
]
