"""`group`. The groups lie in the order of their keys' digests, which has nothing to do with the shards."""

import numpy as np

from flakemill.builder.attributes import Attributes
from flakemill.corpus.exchange import Keys
from flakemill.corpus.resharding import send_records
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.keys import KeyTypes, digest


def send(phase: Attributes) -> None:
    field, types = phase["settings"]["key"], KeyTypes()

    def keys_of(batch: Batch, *_: object) -> tuple[Keys, Keys]:
        digests = []
        for row, key in enumerate(batch.values(field)):
            if key is None or key != key:
                what = "missing or null" if key is None else "NaN"
                raise InvalidValueError(
                    f"{batch.place(row)}: the field {field!r} is {what}, "
                    "so the record is in no group. Fill it or drop the record in a step before this."
                )
            try:
                types.check(key)
                # With a salt, so that the order says nothing of where `split` puts a key.
                digests.append(digest(key, b"group:"))
            except InvalidTypeError as error:
                raise InvalidTypeError(f"{batch.place(row)}: {error}") from None
        keys, ties = np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2).T
        return keys, ties

    send_records(phase, keys_of)
