"""A worker's script: it answers calls until its parent hangs up or dies.

It is not imported, so that a worker loads only the modules of the functions that it is given.
"""

import gc
import pickle
import sys

if __name__ == "__main__":
    _, lasting, *sys.path[:] = sys.argv
    if lasting != "True":
        gc.disable()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
