"""The live list of all agents, with the open chat beside it."""

from opencli_nb.notebook.dashboard.widget import Dashboard

__all__ = ["Dashboard"]
