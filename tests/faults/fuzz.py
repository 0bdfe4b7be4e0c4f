"""Reads damaged files under a cap on memory and time: `fuzz.py TARGET FIRST_SEED COUNT`.

It works in the home and current folders, so give it scratch ones.
"""

import contextlib
import io
import json
import random
import resource
import shutil
import signal
import sys
import traceback
import warnings
import zipfile
from pathlib import Path

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog.overview import overview
from tests.transcript_lines import Transcript, call

MEMORY, CPU_SECONDS = 2 << 30, 10  # the time is for each case
SAMPLES = Path(__file__).parents[1] / "formats/1"
# As JSON text, since no encoder would write them all.
ODD = [
    *("null", "true", "0", "-1", "1.5", "1e308", "-1e308", "1e999", "NaN", "9" * 30, "9" * 5000),
    *(str(2**31), str(2**40 - 1), str(2**63), '""', '"\\u0000"', '"\\ud800"', '"../../x"', '"/"'),
    *("[]", "{}", "[null]", "[[]]", '[{"type": 1}]', '{"type": "text"}', '"0001-01-01T00:00:00Z"'),
    *('"9999-12-31T23:59:59-23:00"', f'"{"a" * 20_000}"', f'"{"[*`>" * 2000}"'),
    *("[" * depth + "]" * depth for depth in (150, 900, 20_000)),
]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def with_odd_values(documents, chance):
    """Each JSON document as bytes, after a few values were dropped, swapped or replaced."""
    documents = json.loads(json.dumps(documents))
    found = [slot for document in documents for slot in slots(document)]
    plain = [holder[key] for holder, key in found if not isinstance(holder[key], dict | list)]
    for holder, key in chance.sample(found, chance.choice([1, 2, len(found) // 30])):
        if isinstance(holder, dict) and chance.random() < 0.15:
            del holder[key]
        else:
            # Most keep their type, or the first check would be the only one that is reached.
            start = json.dumps(holder[key])[0]
            alike = [odd for odd in ODD if odd[0] == start or {odd[0], start} <= {*"-0123456789"}]
            odd = f"<odd {ODD.index(chance.choice(chance.choice([alike, alike, ODD]) or ODD))}>"
            holder[key] = odd if chance.random() < 0.8 else chance.choice(plain)
    for document in documents:
        text = json.dumps(document, separators=(",", ":"))
        for number, odd in enumerate(ODD):
            text = text.replace(f'"<odd {number}>"', odd)
        yield text.encode()


def with_odd_bytes(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 3, 20])):
        start, other = (chance.randrange(len(content) + 1) for _ in "ab")
        size = chance.choice([1, 1, 1, 2, 4, 300])
        copied, noise = content[other : other + size], chance.randbytes(size)
        content[start : start + size] = chance.choice([b"", b"\xff" * size, copied, noise, noise])
    return bytes(content)


def sample_transcripts():
    log = Transcript(Path("sample")).turn()
    log.prompt([{"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}])
    log.answer({"type": "thinking", "thinking": "Hm"}, usage={"cache_creation_input_tokens": 5})
    log.edit("a.py")
    log.use("Write", {"type": "create", "filePath": "/b", "content": "x"}, file_path="/b")
    log.use("NotebookEdit", {"notebook_path": "/n", "old_source": "a", "new_source": "b"})
    log.use("TodoWrite", todos=[{"content": "One", "status": "pending"}])
    log.use("TaskCreate", {"task": {"id": "1", "subject": "Two"}}, subject="Two")
    log.use("TaskUpdate", taskId="1", status="completed")
    log.use("Bash", {"persistedOutputPath": "/c"}, [{"type": "text", "text": "ok"}], command="ls")
    log.use("AskUserQuestion", questions=[{"question": "Q", "options": [{"label": "A"}]}])
    log.answer(call("Agent", "toolu_a", prompt="Look", description="Look"))
    helper = log.subagent("a1").turn()
    log.result("toolu_a", details={"agentId": "a1"})
    log.chain("attachment", attachment={"type": "queued_command", "prompt": "More"})
    log.chain("system", subtype="compact_boundary", content="Compacted")
    log.prompt("Summary", isCompactSummary=True)
    log.add({"type": "custom-title", "customTitle": "Title"})
    log.turn().exit({"claude-sonnet-4-5-20250929": (9000, 900)})
    logs = (log, helper, log.fork("bbbb-2").turn())
    return {each.path.relative_to("sample"): each.records for each in logs}


def read_transcripts(chance, sample):
    """No damage may raise: one bad file would hide all the others."""
    for name, records in sample.items():
        content = b"\n".join(with_odd_values(records, chance)) + b"\n"
        (path := places.claude_home() / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(with_odd_bytes(content, chance) if chance.random() < 0.3 else content)
    for table in (oc.sessions, oc.messages, oc.changes, oc.usage, oc.todos, oc.problems):
        table().to_json(date_format="iso")
    oc.tool_calls(full=True)
    overview(100_000)
    with contextlib.suppress(oc.OpencliError):
        share(oc.show("aaaa-1"), chance)


def sample_recording():
    files = (path for path in (SAMPLES / "recording").rglob("*") if path.is_file())
    return {str(path.relative_to(SAMPLES / "recording")): path.read_bytes() for path in files}


def read_recording(chance, sample):
    names = sorted(name for name in sample if name.endswith(".json"))
    odd = with_odd_values([json.loads(sample[name]) for name in names], chance)
    shutil.rmtree("runs", ignore_errors=True)
    for name, content in (sample | dict(zip(names, odd, strict=True))).items():
        (path := Path("runs/a", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(with_odd_bytes(content, chance) if chance.random() < 0.03 else content)
    use_run("runs/a", chance)


def read_zip(chance, sample):
    buffer = io.BytesIO()
    method = chance.choice([zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name in sorted(sample):
            archive.writestr(zipfile.ZipInfo(name), sample[name], method)
    content = buffer.getvalue()
    start = chance.choice([0, archive.start_dir])  # the directory is small, and matters most
    shutil.rmtree("runs", ignore_errors=True)
    Path("runs").mkdir()
    Path("runs/a.zip").write_bytes(content[:start] + with_odd_bytes(content[start:], chance))
    use_run("runs/a.zip", chance)


def use_run(path, chance):
    with contextlib.suppress(oc.OpencliError):
        run = oc.Run(path)
        for table in (run.sessions, run.messages, run.tool_calls, run.changes, run.usage):
            table()
        run.compare(run)
        share(run, chance)
        Path("notes.md").unlink(missing_ok=True)
        Path("prices.csv").write_text("item,price\ntea,3\n")
        with oc.Chat(mode="allow-all", instructions="Be brief.", record=path, replay="only") as c:
            c.ask("Add coffee", attach={"rate": [1, 2]})._repr_html_()


def share(source, chance):
    source._repr_html_().encode()
    oc.export(source, f"../out{chance.choice(['.html', '.md', '.ipynb', '.zip'])}", overwrite=True)


TARGETS = {
    "transcripts": (sample_transcripts, read_transcripts),
    "recording": (sample_recording, read_recording),
    "zip": (sample_recording, read_zip),
}


def main(target, first, count):
    def too_slow(*_):
        raise KeyboardInterrupt(f"over {CPU_SECONDS} s")  # which no reader catches

    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, too_slow)
    make_sample, read = TARGETS[target]
    sample, faults = make_sample(), {}
    for seed in range(int(first), int(first) + int(count)):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            read(random.Random(seed), sample)
        except BaseException as error:
            place = str(traceback.extract_tb(error.__traceback__)[-1])
            faults.setdefault(place, f"Seed {seed}: {traceback.format_exc(limit=-8)[:3000]}")
    signal.setitimer(signal.ITIMER_PROF, 0)
    sys.exit("\n".join(faults.values()) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
