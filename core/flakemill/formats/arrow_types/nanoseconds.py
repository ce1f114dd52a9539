"""A time of day with nine digits, which Arrow has and `datetime.time` has not."""

import datetime
from typing import Any


class NanosecondTime(datetime.time):
    """Like pandas' Timestamp, it has the last three digits in `nanosecond`."""

    nanosecond = 0

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto":
            return super().isoformat(timespec)
        return f"{super().isoformat('microseconds')}{self.nanosecond:03d}"

    def __repr__(self) -> str:
        return f"<time {self.isoformat()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, datetime.time) and nanoseconds_of(self) == nanoseconds_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(nanoseconds_of(self))

    def __reduce_ex__(self, protocol: object) -> Any:
        return time_of, (nanoseconds_of(self),)


def time_of(nanoseconds: int) -> datetime.time:
    """From the nanoseconds since midnight."""
    microseconds, rest = divmod(nanoseconds, 1000)
    time = (datetime.datetime.min + datetime.timedelta(microseconds=microseconds)).time()
    if not rest:
        return time
    fine = NanosecondTime(time.hour, time.minute, time.second, time.microsecond)
    fine.nanosecond = rest
    return fine


def nanoseconds_of(time: datetime.time) -> int:
    seconds = (time.hour * 60 + time.minute) * 60 + time.second
    return (seconds * 10**6 + time.microsecond) * 1000 + getattr(time, "nanosecond", 0)
