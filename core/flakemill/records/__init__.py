"""Reading and writing records, and cleaning them."""

from flakemill.records.operations.cleaning import dedup, keep, split
from flakemill.records.operations.mixing import mix
from flakemill.records.reading import read_records
from flakemill.records.writing import write_records

__all__ = ["dedup", "keep", "mix", "read_records", "split", "write_records"]
