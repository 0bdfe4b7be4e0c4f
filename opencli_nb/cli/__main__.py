"""`python -m opencli_nb.cli` is `opencli-nb`, for callers that know only the interpreter."""

from opencli_nb.cli import main

main(prog_name="opencli-nb")
