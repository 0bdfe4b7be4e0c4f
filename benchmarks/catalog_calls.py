"""Times calls in a process that has imported pandas and nothing of ours, and prints JSON."""

from __future__ import annotations

import json
import sys
import time

import pandas  # noqa: F401


def main() -> None:
    seconds = []
    scope: dict[str, object] = {}
    for number, statement in enumerate(sys.argv[1:]):
        start = time.perf_counter()
        exec("import opencli_nb as oc; " * (number == 0) + statement, scope)
        seconds.append(time.perf_counter() - start)
    import psutil

    print(json.dumps({"seconds": seconds, "bytes": psutil.Process().memory_info().rss}))


if __name__ == "__main__":
    main()
