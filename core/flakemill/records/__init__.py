"""Reading and writing records, and cleaning them."""

from flakemill.records.cleaning import dedup, keep, split
from flakemill.records.mixing import mix
from flakemill.records.reading import read_records
from flakemill.records.transforming import transform
from flakemill.records.writing import write_records

__all__ = ["dedup", "keep", "mix", "read_records", "split", "transform", "write_records"]
