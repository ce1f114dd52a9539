"""The `crawl` recipe's stages in datatrove: `with_datatrove.py run FOLDER WARCS TOKENIZER`.

FOLDER has the other inputs, under the names of the recipe's datasets. `train FOLDER` makes the model there.
"""

import json
import os
import sys
import time
from pathlib import Path

WORKERS = 2
SHARE = 0.8
NGRAM = 13


def train(folder):
    """A classifier of the usual shape. Its quality does not matter here."""
    import fasttext

    model = fasttext.train_supervised(
        f"{folder}/labelled.txt", dim=100, wordNgrams=2, bucket=200_000, epoch=3, thread=12, verbose=0
    )
    model.save_model(f"{folder}/crawl-model/quality.bin")


def is_english(document):
    """In place of LanguageFilter, whose model is a download. eldc is faster than that."""
    import eldc

    return eldc.detect(document.text[:1000]) == "en"


def note_scores(data, rank, world_size):
    """datatrove has no step that keeps a share, so the scores are noted for a threshold."""
    with Path(f"scores-{rank}.txt").open("w") as file:
        for document in data:
            print(document.metadata["__label__hq"], file=file)
            yield document


def threshold():
    scores = sorted(float(it) for file in Path().glob("scores-*.txt") for it in file.read_text().split())
    return scores[-int(SHARE * len(scores))]


def index_tests(folder, config):
    """As NGramsDecontIndexer would, which insists on lighteval and its downloads."""
    import numpy as np
    from datatrove.utils.hashing import create_hash_func
    from datatrove.utils.text import ngrams, simplify_text
    from datatrove.utils.word_tokenizers import load_word_tokenizer

    split, digest = load_word_tokenizer("eng").word_tokenize, create_hash_func(config.hash_config)
    lines = Path(folder, "crawl-tests/test.jsonl").read_bytes().splitlines()
    items = (split(simplify_text(json.loads(line)["text"], config.norm_config)) for line in lines)
    hashes = {digest(" ".join(run)) for words in items for run in ngrams(words, NGRAM)}
    Path("index").mkdir()
    np.array(list(hashes), config.hash_config.np_descr).tofile("index/tests.index.hashes")


def run(folder, warcs, tokenizer):
    import eldc
    import trafilatura
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import dedup, filters
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.pipeline.extractors import Trafilatura
    from datatrove.pipeline.readers import JsonlReader, WarcReader
    from datatrove.pipeline.tokens import DocumentTokenizer, DocumentTokenizerMerger
    from datatrove.pipeline.writers import JsonlWriter
    from tldextract import TLDExtract

    files = len(list(Path(warcs).iterdir()))
    stages = []

    def stage(*steps, tasks=files):
        logs = f"logs/{len(stages)}"
        executor = LocalPipelineExecutor(list(steps), tasks, min(tasks, WORKERS), logs, start_method="fork")
        stages.append(executor.run())

    def write(name):
        return JsonlWriter(name, compression=None)

    # Imports and indexing stay off the clock, and the workers inherit them by fork.
    tests = NGramsDecontConfig(n_grams=NGRAM)
    index_tests(folder, tests)
    eldc.init()
    trafilatura.extract("<html><body><p>One page to load what is loaded on first use.</p></body></html>")
    domains = Path(folder, "crawl-blocked/domains.txt").read_text().split()
    urls = filters.URLFilter(extra_domains=domains, use_integrated_lists=False)
    urls.tldextractor = TLDExtract(cache_dir=None, suffix_list_urls=(), extra_suffixes=["example"])
    lines = dedup.SentDedupConfig(n_sentences=1, split_sentences=False, min_doc_words=0, min_num_sentences=0)
    before = os.times()
    start = time.perf_counter()

    stage(
        WarcReader(warcs),
        urls,
        Trafilatura(timeout=60),
        filters.LambdaFilter(is_english),
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        write("text"),
        dedup.MinhashDedupSignature("signatures"),
    )
    stage(dedup.MinhashDedupBuckets("signatures", "buckets"), tasks=dedup.MinhashConfig().num_buckets)
    stage(dedup.MinhashDedupCluster("buckets", "copies"), tasks=1)
    stage(
        JsonlReader("text"),
        dedup.MinhashDedupFilter("copies"),
        write("unique"),
        dedup.SentenceDedupSignature("hashes", config=lines),
    )
    stage(dedup.SentenceFindDedups("hashes", "repeats", config=lines), tasks=1)
    stage(
        JsonlReader("unique"),
        dedup.SentenceDedupFilter("repeats", config=lines),
        filters.FastTextClassifierFilter(
            f"{folder}/crawl-model/quality.bin", keep_labels=("hq", 0), newline_replacement=" "
        ),
        note_scores,
        write("scored"),
    )
    least = threshold()
    stage(
        JsonlReader("scored"),
        filters.LambdaFilter(lambda document: document.metadata["__label__hq"] >= least),
        NGramsDecontFilter("index", tests),
        DocumentTokenizer("unmerged", tokenizer, eos_token="<|im_end|>", seed=0),
    )
    stage(DocumentTokenizerMerger("unmerged", "out", "tokens", seed=0), tasks=1)

    seconds = time.perf_counter() - start
    counts = {
        "seconds": seconds,
        "cpu": sum(os.times()[:4]) - sum(before[:4]),
        "documents": sum(file.stat().st_size // 8 for file in Path("out").glob("*.ds.index")),
        "tokens": sum(file.stat().st_size // 2 for file in Path("out").glob("*.ds")),
    }
    print("\n" + json.dumps(counts))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
