"""`shuffle`. A record's new position follows from its old one, the size of its table and the seed."""

from functools import cache

import numpy as np

from flakemill._permutation import Permutation
from flakemill.builder.attributes import Attributes
from flakemill.corpus.exchange import Keys, first_key
from flakemill.corpus.resharding import send_records
from flakemill.corpus.survey import TableLayout
from flakemill.formats.batch import Batch


def send(phase: Attributes) -> None:
    seed, shards = int(phase["settings"]["seed"]), phase["units"]
    firsts = np.array([first_key(shard, shards) for shard in range(shards)])

    @cache
    def plan(rows: int) -> tuple[Permutation, Keys]:
        """The new order, and the position at which each new shard begins."""
        starts = [-(-rows * shard // shards) for shard in range(shards)]
        return Permutation(rows, seed, rows), np.array(starts, np.uint64)

    def keys_of(batch: Batch, table: TableLayout, start: int) -> tuple[Keys, int]:
        order, starts = plan(table.rows)
        positions = order[np.arange(start, start + len(batch))].astype(np.uint64)
        homes = starts.searchsorted(positions, "right") - 1
        return firsts[homes] + (positions - starts[homes]), 0

    send_records(phase, keys_of)
