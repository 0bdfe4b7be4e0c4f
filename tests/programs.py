"""Another Python process with opencli-nb in it, driven line by line."""

import json
import os
import subprocess
import sys

_LOOP = """
import json, sys, traceback
import opencli_nb as oc
scope = {"oc": oc}
for line in sys.stdin:
    kind, code = json.loads(line)
    try:
        outcome = ["returned", (eval if kind == "value" else exec)(code, scope)]
    except BaseException:
        outcome = ["raised", traceback.format_exc()]
    print(json.dumps(outcome, default=repr), flush=True)
"""


class Program:
    def __init__(self, script, **variables):
        if not script.exists():
            script.write_text(_LOOP)
        self.process = subprocess.Popen(
            [sys.executable, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | variables,
        )

    def run(self, code):
        self._ask("statements", code)
        return self

    def value(self, expression):
        return self._ask("value", expression)

    def start(self, code):
        """For code that blocks. Nothing more can be run."""
        print(json.dumps(["statements", code]), file=self.process.stdin, flush=True)

    def exit(self):
        self.process.communicate(timeout=60)

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def _ask(self, kind, code):
        print(json.dumps([kind, code]), file=self.process.stdin, flush=True)
        how, what = json.loads(self.process.stdout.readline())
        assert how == "returned", what
        return what
