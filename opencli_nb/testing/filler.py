"""Seeded made-up words, code and tool calls, with sizes like those of real transcripts."""

import base64
import itertools
import math
import random
import uuid

from opencli_nb.conversation.model import Json

FOREIGN = ("größer", "café", "→", "✅", "日本語", "привет", "🎉", "naïve")


class Filler:
    """Seeded ids, sizes and text. Text is cut from pools made once, for speed."""

    def __init__(self, seed: int, words: int) -> None:
        self.rng = rng = random.Random(seed)
        syllables = [c + v for c in "bcdfghklmnprstvw" for v in "aeiou"]
        self.words = [
            "".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(words // 20)
        ]
        zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        stream = rng.choices(self.words, cum_weights=zipf, k=words)
        for index in rng.sample(range(len(stream)), words // 1600):
            stream[index] = rng.choice(FOREIGN)
        self._prose = "".join(
            word + rng.choices((" ", ". ", ", ", "\n", "\n- "), (86, 6, 5, 2, 1))[0]
            for word in stream
        )
        shapes = (
            "def {}_{}({}, {}):",
            "    {} = {}.{}({})",
            '        {}_{} = self.{}("{}")',
            "    # {} {} {} {}",
            "        return {}[{}] if {} else {}",
            "    if {} is not {} and {}.{}:",
            "",
        )
        self._code = "\n".join(
            rng.choice(shapes).format(*stream[i : i + 4]) for i in range(0, len(stream), 4)
        )
        self._base64 = base64.b64encode(rng.randbytes(3_000_000)).decode()

    def chance(self, rate: float) -> bool:
        return self.rng.random() < rate

    def size(self, median: float, sigma: float, cap: int = 60_000) -> int:
        return max(1, min(cap, int(self.rng.lognormvariate(math.log(median), sigma))))

    def pick(self, weights: dict[str, int]) -> str:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def word(self) -> str:
        return self.rng.choice(self.words)

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def token(self, prefix: str) -> str:
        return f"{prefix}{self.rng.getrandbits(96):024x}"

    def prose(self, median: float, sigma: float = 1.0) -> str:
        return self._cut(self._prose, self.size(median, sigma))

    def code(self, median: float, sigma: float = 1.0) -> str:
        return self._cut(self._code, self.size(median, sigma))

    def blob(self, median: float, sigma: float) -> str:
        return self._cut(self._base64, self.size(median / 4, sigma, cap=750_000) * 4)

    def tool_call(self, name: str, cwd: str) -> tuple[Json, str, Json]:
        """A call's input, what the model sees of its result, and its structured result."""
        path = f"{cwd}/src/{self.rng.choice(self.words[:60])}.py"
        if name == "Bash":
            out = self.code(270, 1.7)
            details: Json = {"stdout": out, "stderr": "", "interrupted": False, "isImage": False}
            return {"command": self.code(90), "description": self.prose(30, 0.3)}, out, details
        if name == "Read":
            body = self.code(1900, 1.35)
            rows = body.split("\n")
            file = {"filePath": path, "content": body, "numLines": len(rows), "startLine": 1}
            numbered = "\n".join([f"{n:6}→{row}" for n, row in enumerate(rows, 1)])
            return {"file_path": path}, numbered, {"type": "text", "file": file}
        if name == "Edit":
            old = self.code(220, 1.1)
            new = self.code(340, 1.1)
            removed = old.split("\n")
            added = new.split("\n")
            hunk = {
                "oldStart": 1,
                "oldLines": len(removed),
                "newStart": 1,
                "newLines": len(added),
                "lines": [f"-{row}" for row in removed] + [f"+{row}" for row in added],
            }
            details = {
                "filePath": path,
                "oldString": old,
                "newString": new,
                "originalFile": old + self.code(6300, 1.1),
                "structuredPatch": [hunk],
                "userModified": False,
                "replaceAll": False,
            }
            arguments = {"file_path": path, "old_string": old, "new_string": new}
            return arguments, f"Updated {path}:\n{new}", details
        if name == "Write":
            body = self.code(1300)
            details = {"type": "create", "filePath": path, "content": body, "structuredPatch": []}
            return {"file_path": path, "content": body}, f"Created {path}", details
        out = self.code(450, 1.4)
        details = {"mode": "content", "numFiles": 0, "filenames": [], "content": out}
        return {"pattern": self.word(), "path": cwd}, out, details

    def commit(self, branch: str) -> tuple[Json, str, Json]:
        """A command that commits, as `tool_call` gives one."""
        subject = f"Fix {self.word()} in {self.word()}"
        sha = self.token("")[:7]
        message = f"$(cat <<'EOF'\n{subject}\n\n{self.prose(200, 0.5)}\nEOF\n)"
        out = f"[{branch} {sha}] {subject}\n 1 file changed, 2 insertions(+)"
        made = {"commit": {"sha": sha, "kind": "committed", "branch": branch}}
        details = {"stdout": out, "stderr": "", "gitOperation": made}
        return {"command": f'git add -A && git commit -m "{message}"'}, out, details

    def _cut(self, pool: str, length: int) -> str:
        start = self.rng.randrange(len(pool) - length)
        return pool[start : start + length]
