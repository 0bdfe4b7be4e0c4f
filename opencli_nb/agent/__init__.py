"""Finding and running `claude`: the runner thread, modes and approvals."""
