"""Usage: peers.py TASK FOLDER [GIGABYTES]. Writes to the working directory."""

import json
import sys
import time


def duckdb_order_by(folder, order, gigabytes):
    import duckdb

    settings = {"memory_limit": f"{gigabytes}GB", "threads": 2, "temp_directory": "spill"}
    connection = duckdb.connect(config=settings)
    rows = f"select * from read_parquet('{folder}/*.parquet') order by {order}"
    # As flakemill writes it: zstd's level 1, and row groups of some tens of megabytes.
    connection.execute(
        f"copy ({rows}) to 'out.parquet' (compression zstd, compression_level 1, row_group_size 4096)"
    )


def duckdb_shuffle(folder, gigabytes):
    duckdb_order_by(folder, "hash(id)", gigabytes)


def duckdb_group(folder, gigabytes):
    duckdb_order_by(folder, "site", gigabytes)


def datasets_shuffle(folder):
    import datasets

    datasets.load_dataset("parquet", data_dir=folder, split="train").shuffle(seed=0).save_to_disk("out")


def datatrove_sentences(folder):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import SentenceDedupFilter, SentenceDedupSignature, SentenceFindDedups
    from datatrove.pipeline.dedup.sentence_dedup import SentDedupConfig
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter
    from datatrove.utils.word_tokenizers import load_word_tokenizer

    load_word_tokenizer("en").sent_tokenize("Its model loads before the clock starts.")
    config, start = SentDedupConfig(), time.process_time()
    stages = [
        [JsonlReader(folder), SentenceDedupSignature("signatures", config=config)],
        [SentenceFindDedups("signatures", "copies", config=config)],
        [
            JsonlReader(folder),
            SentenceDedupFilter("copies", config=config),
            JsonlWriter("out", compression=None),
        ],
    ]
    for number, steps in enumerate(stages):
        LocalPipelineExecutor(steps, logging_dir=f"logs/{number}").run()
    print(json.dumps({"cpu": time.process_time() - start}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
