"""Flow-shop instances in the layouts of Taillard, OR-Library and Vallada, Ruiz and Framinan (VRF).

Each instance starts with its numbers of jobs and machines. Taillard's go on with a row of times for each machine. The
others have a row for each job, of pairs of a machine and a time.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hotloop.errors import InputError
from hotloop.search.problems import taillard
from hotloop.search.problems.number_rows import Row, read_rows

MOST_JOBS, MOST_MACHINES = 10_000, 1_000
_LONGEST_HEADER = 5  # Taillard's has a seed and two bounds as well. The bounds are out of date, so nothing reads them.
_TAILLARD_NAME = re.compile(r"ta(\d{1,9})", re.IGNORECASE)


def read_times(source: str | os.PathLike[str], instance: int | None = None) -> NDArray[np.int64]:
    """Processing times by job and machine, from a file or from a name such as ta021.

    `instance` counts from 1. Without it, a file of several gives its first, with a warning.
    """
    if instance is not None and (not isinstance(instance, Integral) or instance < 1):
        raise InputError(f"instance is a whole number that counts from 1, not {instance!r}")
    name = os.fspath(source)
    if (named := _TAILLARD_NAME.fullmatch(name)) and not os.path.isfile(name):
        instances = [taillard.generate_times(int(named[1]))]
    else:
        instances = list(_instances(read_rows(Path(name))))
    if instance is None and len(instances) > 1:
        warnings.warn(f"{name} has {len(instances)} instances; taking the first (--instance chooses)", stacklevel=2)
    if instance is not None and instance > len(instances):
        raise InputError(f"{name} has no instance {instance}: it holds only {len(instances)}")
    return instances[(instance or 1) - 1]


def _instances(rows: Sequence[Row]) -> Iterator[NDArray[np.int64]]:
    start = 0
    while start < len(rows):
        header = rows[start]
        jobs, machines = _sizes(header, is_first=not start)
        following = rows[start + 1 : start + 1 + max(jobs, machines)]
        if _has_pairs(header, following, jobs, machines):
            body = _take(header, following, jobs, 2 * machines, "job")
            _check_routes(body, machines)
            times = _times(body, slice(1, None, 2))
        else:
            _check_first_row(following, jobs, machines)
            body = _take(header, following, machines, jobs, "machine")
            times = np.ascontiguousarray(_times(body, slice(None)).T)
        yield times
        start += 1 + len(body)
        if start == len(rows) - 1:
            raise rows[start].error(f"one more row than the sizes on line {header.line} call for, or a cut-off file")


def _sizes(header: Row, is_first: bool) -> tuple[int, int]:
    if not 2 <= len(header.numbers) <= _LONGEST_HEADER:
        wanted = "expected" if is_first else "the instance above is complete, so expected the end or another's"
        raise header.error(
            f"{wanted} numbers of jobs and machines, as in '20 5', but found a row of {len(header.numbers)}"
        )
    jobs, machines = header.numbers[:2]
    if not (1 <= jobs <= MOST_JOBS and 1 <= machines <= MOST_MACHINES):
        raise header.error(
            f"{jobs} jobs and {machines} machines: there may be 1 to {MOST_JOBS:,} jobs "
            f"and 1 to {MOST_MACHINES:,} machines"
        )
    return jobs, machines


def _has_pairs(header: Row, following: Sequence[Row], jobs: int, machines: int) -> bool:
    if not following or len(following[0].numbers) != 2 * machines:
        return False
    if jobs != 2 * machines:
        return True
    # The rows of both layouts are equally long, but there are twice as many of pairs, unless the file was cut off.
    if len(header.numbers) == 2 and len(following) > machines and len(following[machines].numbers) == jobs:
        return True
    return machines > 1 and all(row.numbers[::2] == list(range(machines)) for row in following[:machines])


def _check_first_row(following: Sequence[Row], jobs: int, machines: int) -> None:
    # Plain rows by job are refused, because with as many jobs as machines they would be silently transposed.
    if following and (found := len(following[0].numbers)) != jobs:
        raise following[0].error(
            f"a row of {found}, but {jobs} jobs on {machines} machines need either a row of {jobs} times for each "
            f"machine, or a row of {machines} pairs of a machine and a time for each job"
            + "; transpose the table"
            * (found == machines)
        )


def _take(header: Row, following: Sequence[Row], count: int, width: int, owner: str) -> Sequence[Row]:
    body = following[:count]
    for place, row in enumerate(body, start=1):
        if len(row.numbers) != width:
            raise row.error(f"the row of {owner} {place} of {count} needs {width} numbers, but has {len(row.numbers)}")
    if len(body) < count:
        raise header.error(f"the file ends after {len(body)} of this instance's {count} rows, one for each {owner}")
    return body


def _check_routes(body: Sequence[Row], machines: int) -> None:
    first = int(min(body[0].numbers[::2]) == 1)  # Some collections count machines from 1.
    expected = list(range(first, first + machines))
    for row in body:
        route = row.numbers[::2]
        if sorted(route) == expected != route:
            raise row.error("the machines are out of order, as in a job shop; in a flow shop all jobs take one route")
        for found, wanted in zip(route, expected, strict=True):
            if found != wanted:
                raise row.error(f"expected machine {wanted} and its time, but found machine {found}")


def _times(body: Sequence[Row], columns: slice) -> NDArray[np.int64]:
    for row in body:
        if (least := min(row.numbers[columns])) < 0:
            raise row.error(f"the time {least} is negative")
    return np.array([row.numbers[columns] for row in body], np.int64)
