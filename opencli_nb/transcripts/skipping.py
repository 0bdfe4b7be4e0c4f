"""Telling, without parsing it, that a line has no bearing on usage. Most bytes are in such lines.

In doubt the answer is no, which only costs time. Quotes inside JSON strings are escaped, so
nothing that a person or a tool wrote can match these patterns.
"""

from __future__ import annotations

import re

from stringzilla import find

_start = re.compile(
    rb'\{"(?:type":"api-request'
    rb'|parentUuid":[^{]*+\{'
    rb'(?:"role":"user","content":\[\{"(?:tool_use_id|type":"tool_result)"'
    rb'|(?<="attachment":\{)"type":"(?!queued_command)))'
).match
_END_OF_TOTALS = (b'Cost":false}\n', b'Cost":true}\n')


def is_without_usage(line: bytes) -> bool:
    """Whether it is a logged request, a tool's result or material for the prompt, and no more.

    After a crash, a line may start as one of those and end as another record.
    """
    return (
        _start(line) is not None
        and find(line, b'{"parentUuid":', 1) < 0  # several times quicker than `bytes.find`
        and not line.endswith(_END_OF_TOTALS)
    )
