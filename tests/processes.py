import psutil


def claude_of(chat):
    return psutil.Process(chat._link.session._queue.connection.pid)


def alive(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def family_with_sleep(pid):
    try:
        family = psutil.Process(pid).children(recursive=True)
        return family if any(process.name() == "sleep" for process in family) else None
    except psutil.NoSuchProcess:
        return None
