"""Fetching and decoding the next photographs while the networks are busy with the last."""

import io
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from rimscreen.core.keys import picture_key
from rimscreen.core.objects import Objects
from rimscreen.core.originals import read_original
from rimscreen.pathway.analysis_jobs import Claimed
from rimscreen_models.pictures import Picture, decode
from rimscreen_workers.pictures import pictures_of

Group = dict[Claimed, Future[Picture]]


def fetched(objects: Objects, claimed: Sequence[Claimed], size: int, threads: int) -> Generator[Group]:
    """In groups of `size`. Only one group is fetched ahead, which bounds the memory."""
    pool = ThreadPoolExecutor(threads)
    groups: deque[Group] = deque()
    try:
        for start in range(0, len(claimed), size):
            some = claimed[start : start + size]
            groups.append({job: pool.submit(fetch, objects, job.sha256) for job in some})
            if len(groups) > 1:
                yield groups.popleft()
        yield from groups
    finally:
        pool.shutdown(cancel_futures=True)


def fetch(objects: Objects, sha256: str) -> Picture:
    original = read_original(objects, sha256)
    picture = decode(original)
    # First, so that graders can see a photograph on which the model fails.
    for size, jpeg in pictures_of(original, picture):
        objects.put(picture_key(sha256, size), io.BytesIO(jpeg))
    return picture
