"""For any mix of commands, saves, a second chat and kills, nothing is hidden and nothing lost."""

import itertools
import random
from collections import defaultdict

from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.file_changes.versions import content_id, content_of
from opencli_nb.testing import ScriptedModel
from tests.agents import files_in, write
from tests.file_changes.mix import Agent, jupyter, save

NAMES = ["a.py", "b.csv", "c.txt", "d/e.txt", "d/f.txt"]
STEPS = 90


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(60 if metafunc.config.getoption("--soak") else 3))


class World:
    """Knows who really did what, as each step is looked at on its own."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.texts = (f"content {number}\n" for number in itertools.count())
        write(folder, {name: next(self.texts) for name in NAMES[::2]})
        self.manager = jupyter(folder)
        self.agents = [Agent("first", folder), Agent("second", folder)]
        self.now = self.look()
        self.history = defaultdict(lambda: [(None, "nobody")])
        self.history |= {path: [(content, "user")] for path, content in self.now.items()}

    def look(self):
        return {path: content_id(content) for path, content in files_in(self.folder).items()}

    def note(self, actor):
        before, self.now = self.now, self.look()
        for path in {path for path, _ in before.items() ^ self.now.items()}:
            self.history[path].append((self.now.get(path), actor))

    def step(self):
        agent, chance = self.random.choice(self.agents), self.random.random()
        if chance < 0.25:
            self.work_in_jupyter()
        elif not agent.in_turn:
            self.restore(agent) if chance < 0.65 else agent.start_turn()
        elif chance < 0.29:
            agent.kill()
            self.work_in_jupyter()
            agent.restart()
            assert agent.call("turns")[-1].status == "stopped"
        elif agent.shell:
            agent.run(self.command()) if chance < 0.75 else agent.end_command()
        elif chance < 0.65:
            agent.start_command()
        elif chance < 0.75:
            agent.write(self.folder / f"new/{self.random.getrandbits(32)}", next(self.texts))
        else:
            agent.end_turn()
        self.note(agent.name)

    def command(self):
        one, other = self.random.sample(NAMES, 2)
        text = next(self.texts).strip()
        lines = [f"echo {text} > {one}", f"echo {text} >> {one}", f"rm {one}", "rm -r d"]
        lines += [f"mv {one} {other}", f"sed -i 's/$/ {text}/' {one}", f"cp {one} {other}"]
        return f"mkdir -p d; {self.random.choice(lines)}"

    def work_in_jupyter(self):
        one, other = self.random.sample(NAMES, 2)
        chance = self.random.random()
        if not (self.folder / "d").is_dir():
            self.manager.save({"type": "directory"}, "d")
        if chance < 0.15 and one in self.now:
            self.manager.delete(one)
        elif chance < 0.3 and one in self.now and other not in self.now:
            self.manager.rename(one, other)
        else:
            save(self.manager, one, next(self.texts))
        self.note("user")

    def restore(self, agent):
        turns = agent.call("turns")
        if not (changing := [index for index, turn in enumerate(turns) if turn.changes]):
            return
        index = self.random.choice(changing[-2:])
        listed = [change.path for change in turns[index].changes]
        paths = self.random.sample(listed, self.random.choice([0, 1, len(listed)]))
        action = self.random.choice(["revert", "revert", "undo_revert"])
        before, last_writers = self.now, {path: h[-1][1] for path, h in self.history.items()}
        outcome = agent.call(action, index, paths)
        self.note("a revert")
        if isinstance(outcome, str):
            assert self.now == before, outcome
            return
        store = Store(store_path(self.folder))
        for path, content in before.items():
            if content not in self.now.values():
                assert store.get(content), f"{action} lost the only copy of {path}"
                assert paths or action != "revert" or last_writers[path] != "user"
        was_whole = not any(change.reverted for change in turns[index].changes)
        if outcome and was_whole and self.random.random() < 0.5:
            touched = {path for path, _ in before.items() ^ self.now.items()}
            agent.call("undo_revert", index, [])
            self.note("a revert")
            assert all(self.now.get(path) == before.get(path) for path in touched)

    def finish(self):
        for agent in self.agents:
            if agent.shell:
                agent.end_command()
            if agent.in_turn:
                agent.end_turn()

    def listed(self):
        """By path: the chat, the contents before and after, and whether it is certain."""
        rows = defaultdict(list)
        for agent in self.agents:
            for change in (change for turn in agent.call("turns") for change in turn.changes):
                before, after = (v and content_of(v) for v in (change.before, change.after))
                if change.old_path:
                    rows[change.old_path].append((agent.name, before, None, not change.uncertain))
                    before = None
                if not change.path.endswith("/"):
                    rows[change.path].append((agent.name, before, after, not change.uncertain))
        return rows


def stretches(history):
    """Each run of steps: the contents at its ends, the steps' numbers, and who made them."""
    for first, last in itertools.combinations(range(len(history)), 2):
        actors = [actor for _, actor in history[first + 1 : last + 1]]
        yield (history[first][0], history[last][0]), range(first + 1, last + 1), actors


def test_every_change_is_listed_and_no_revert_loses_anything(seed, folder, monkeypatch):
    def respond(request):
        return next(filter(None, (agent.respond(request) for agent in world.agents)), None)

    with ScriptedModel(respond=respond) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        world = World(folder, seed)
        try:
            for _ in range(STEPS):
                world.step()
            world.finish()
            listed = world.listed()
        finally:
            for agent in world.agents:
                agent.kill()

    assert listed
    for path in world.history.keys() | listed.keys():
        history, rows = world.history[path], listed[path]
        ends = {(before, after) for _, before, after, _ in rows}
        accounted = set()
        for (before, after), steps, actors in stretches(history):
            cancels_out = before == after and {"first", "second"}.issuperset(actors[:-1])
            if (before, after) in ends or cancels_out:
                accounted.update(steps)
        by_agents = {n for n, (_, actor) in enumerate(history) if actor in ("first", "second")}
        assert by_agents <= accounted, (path, history, rows)
        for name, before, after, certain in rows:
            makers = [set(a) for ends, _, a in stretches(history) if ends == (before, after)]
            assert makers, (path, history, rows)
            its_own = any(name in actors and "user" not in actors for actors in makers)
            assert its_own or not certain, f"{path} {name} {before} {after} {history} {rows}"
