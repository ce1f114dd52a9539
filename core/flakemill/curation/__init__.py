"""Curating text: quality, language, personal data, near duplicates and contamination."""

from flakemill.curation.contamination import decontaminate
from flakemill.curation.duplicates import near_dedup
from flakemill.curation.language import keep_language
from flakemill.curation.personal_data import redact
from flakemill.curation.quality import keep_quality, quality_measures

__all__ = ["decontaminate", "keep_language", "keep_quality", "near_dedup", "quality_measures", "redact"]
