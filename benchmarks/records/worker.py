"""One timed run: worker.py LIBRARY PREDICATE SOURCE TARGET FIELD LEAST.

It keeps the first record of each text in FIELD that has over LEAST characters. Imports are not timed: each
library first does the same work on the small file beside SOURCE.
"""

import json
import sys
import time
from pathlib import Path


def with_flakemill(predicate, source, target, field, least):
    from flakemill import dedup, keep, read_records, write_records

    if predicate == "expression":
        import pyarrow.compute as pc

        is_long = pc.utf8_length(pc.field(field)) > least
    else:

        def is_long(record):
            return len(record[field]) > least

    write_records(target, dedup(keep(read_records(source), is_long, "too short"), field))


def with_duckdb(_, source, target, field, least):
    import duckdb

    options = (
        "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1"
        if target.endswith(".parquet")
        else "FORMAT json"
    )
    duckdb.connect(config={"threads": 1}).execute(
        f"COPY (SELECT DISTINCT ON ({field}) * FROM '{source}' WHERE length({field}) > {least}) "
        f"TO '{target}' ({options})"
    )


def with_polars(_, source, target, field, least):
    import polars as pl

    table = pl.scan_parquet(source) if source.endswith(".parquet") else pl.scan_ndjson(source)
    table = table.filter(pl.col(field).str.len_chars() > least).unique(
        field, keep="first", maintain_order=True
    )
    if target.endswith(".parquet"):
        table.sink_parquet(target, compression="zstd", compression_level=1)
    else:
        table.sink_ndjson(target)


def main(library, predicate, source, target, field, least):
    run = globals()[f"with_{library}"]
    run(predicate, str(Path(source).with_stem("small")), target, field, int(least))
    start = time.process_time()
    run(predicate, source, target, field, int(least))
    print(json.dumps(time.process_time() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
