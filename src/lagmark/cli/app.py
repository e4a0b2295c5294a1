"""The `lagmark` program."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from lagmark import __version__
from lagmark.cli.analysis import as_defaults, changes_since, read_analysis
from lagmark.cli.choosing import compare, lag_profile
from lagmark.cli.cohorts import audit, intervals
from lagmark.cli.command import Command, fail
from lagmark.cli.demo import demo
from lagmark.cli.exits import Exit, tell
from lagmark.cli.fitting import cox, joint, landmark
from lagmark.cli.panels import penalized, scan
from lagmark.cli.parameters import INPUT_FILE
from lagmark.cli.prediction import accuracy, predict
from lagmark.cli.simulate import simulate
from lagmark.errors import LagmarkError, require_choice

_COMMANDS = {
    str(each.name): each
    for each in (
        demo,
        cox,
        joint,
        scan,
        penalized,
        lag_profile,
        compare,
        landmark,
        predict,
        accuracy,
        intervals,
        audit,
        simulate,
    )
}
_EPILOG = """\b
Examples:
  lagmark demo
  lagmark joint "value(log(bili), lag=1) + age" --subjects s.csv --assays a.csv --out results
  lagmark scan --help

\b
Exit codes:
  0 done, 2 bad input, 3 the data cannot support the model or it did not converge,
  4 earlier results are in the way, 5 the audit found errors, 130 interrupted"""


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Program,
    commands=list(_COMMANDS.values()),
    epilog=_EPILOG,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 120,
        "token_normalize_func": lambda token: token.replace("_", "-"),  # as Python spells it: --time_unit
    },
)
@click.version_option(__version__, message="lagmark %(version)s")
def program() -> None:
    """Relate repeated biomarker measurements to the time of an event."""


@program.command("run", context_settings={"allow_interspersed_args": False}, options_metavar="")
@click.argument("file", type=INPUT_FILE)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def run_file(ctx: click.Context, file: Path, options: tuple[str, ...]) -> int:
    """Run the analysis in a TOML file.

    The file holds `command` and that command's options, with paths relative to the file. Options after its name
    take precedence. Every run with --out writes the file that repeats it.

    \b
    Example:
      lagmark run results/analysis.toml --out again
    """
    analysis = read_analysis(file)
    name = str(analysis.get("command", "")).strip().lower().replace("_", "-")
    require_choice(f"{file}: command", name, _COMMANDS)
    chosen: Command = _COMMANDS[name]
    defaults = as_defaults(analysis, chosen, file)
    with chosen.make_context(chosen.name, list(options), parent=ctx.parent, default_map=defaults) as inner:
        for change in changes_since(analysis, chosen.settings(inner)):
            tell(f"warning: results may differ from the recorded run: {change}.")
        return chosen.invoke(inner)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the program and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console has Greek letters.
    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return int(program.main(given, "lagmark", standalone_mode=False) or Exit.OK)
    except click.ClickException as error:
        if "--json" in given:
            return fail(LagmarkError(error.format_message()), as_json=True)
        error.show()
        return int(Exit.BAD_INPUT)
    except (LagmarkError, OSError) as error:
        return fail(error, "--json" in given)
    except click.Abort:
        tell("interrupted.")
        return int(Exit.INTERRUPTED)
