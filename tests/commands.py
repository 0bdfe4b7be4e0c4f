from opencli_nb.testing import Reply, tool_use


def run(chat, model, *commands):
    """What each command prints, when the agent runs them in one turn."""
    model.add(*(Reply(tool_use("Bash", command=command)) for command in commands))
    return [step.output for step in chat.ask("Go").record.steps if step.tool == "Bash"]


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
