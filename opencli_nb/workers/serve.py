"""A worker's script: it answers calls until its parent hangs up or dies, or none comes.

It is not imported, so that a worker loads only the modules of the functions that it is given.
"""

import gc
import pickle
import signal
import sys

if __name__ == "__main__":
    idle_seconds = int(sys.argv[1])  # 0 for one that its parent will soon end
    sys.path[:] = sys.argv[2:]
    if not idle_seconds:
        gc.disable()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        signal.alarm(0)
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
        signal.alarm(idle_seconds)
