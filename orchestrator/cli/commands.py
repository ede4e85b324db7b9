"""The commands, in the order that `--help` lists them. They import what they need late, to start fast."""

from typer import Typer

from orchestrator.cli import building, deciding, reading

app = Typer(
    help="From a goal to one reviewed branch, with the evidence in a notebook.",
    epilog="Exit status: 0 ready, 1 needs attention, 2 bad input or set-up, 3 waiting for approval.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    building.demo,
    building.run,
    reading.status,
    deciding.approve,
    deciding.revise,
    deciding.retry,
    deciding.skip,
    deciding.waive,
    deciding.cancel,
    deciding.merge,
    reading.report,
    reading.lint,
):
    app.command()(command)
