"""Values as pandas and NumPy hand them to a script."""

import numpy as np
import pandas as pd
import pytest

from flakemill import read_records, write_records


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_the_missing_values_of_pandas_are_nulls(tmp_path, name):
    frame = pd.DataFrame({"at": pd.to_datetime([None, "2020-01-02"]), "n": pd.array([None, 1], "Int64")})
    write_records(tmp_path / name, [{"at": at, "n": n} for at, n in frame.itertuples(index=False)])
    first, second = read_records(tmp_path / name)
    assert first == {"at": None, "n": None}
    assert (pd.Timestamp(second["at"]), second["n"]) == (pd.Timestamp("2020-01-02"), 1)


def test_numpys_nanoseconds_never_become_bare_numbers(tmp_path):
    times = np.array(["2020-01-02T03:04:05.000000006", "NaT"], "datetime64[ns]")
    write_records(tmp_path / "a.jsonl", [{"one": times[0], "all": times}])
    spelt = "2020-01-02T03:04:05.000000006"
    assert list(read_records(tmp_path / "a.jsonl")) == [{"one": spelt, "all": [spelt, None]}]
    with pytest.raises(TypeError, match=r"record 1.*timedelta64"):
        write_records(tmp_path / "a.jsonl", [{"span": np.timedelta64(5, "ns")}])
