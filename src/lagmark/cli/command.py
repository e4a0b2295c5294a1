"""What all commands share: bundled options, the output options, grouped help and errors without tracebacks."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lagmark.cli.analysis import key_of
from lagmark.cli.data_options import FILES
from lagmark.cli.exits import Exit, OverwriteError, tell
from lagmark.cli.output import Run, print_json
from lagmark.cli.parameters import Settings, as_flags, bundle, flag, option
from lagmark.errors import LagmarkError, UnfitError

# These decide where a run happens and where its results go, and not what they are.
_UNRECORDED = ("out", "overwrite", "json", "quiet", "save", "n_jobs", "scheduler")

_output_options = bundle(
    "output",
    "Output",
    option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The folder for the results."),
    flag("--overwrite", "--force", help="Replace earlier results."),
    flag("--json", "as_json", help="Print one JSON document in place of the summary."),
    flag("--quiet", help="Print no progress."),
)


class Command(click.Command):
    """Its function takes a `Run`, then its own parameters, then a dict of the given options for each bundle."""

    def __init__(
        self,
        *args: Any,
        examples: str,
        writes: tuple[str, ...],
        record: str = "analysis.toml",
        resumes: bool = False,
        default_out: Path | None = None,
        **kwargs: Any,
    ) -> None:
        """Given --out, it writes `writes` and the `record` of its analysis. If it `resumes`, it may repeat itself."""
        super().__init__(*args, **kwargs)
        self.examples, self.writes = inspect.cleandoc(examples), (*writes, record)
        self.resumes, self.default_out = resumes, default_out

    def settings(self, ctx: click.Context) -> Settings:
        """The given values that decide the result, by their names in an analysis file."""
        values = {key_of(parameter): ctx.params[str(parameter.name)] for parameter in self.params}
        return {key: value for key, value in values.items() if _given(value) and key not in _UNRECORDED}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            mend = _mend(error) if any(parameter.name == "formula" for parameter in self.params) else ""
            if not mend:
                raise
            raise click.UsageError(f"{error.message.rstrip('.')}. {mend}", ctx) from None

    def invoke(self, ctx: click.Context) -> int:
        arguments = self._bundled(ctx.params)
        output = {"out": self.default_out} | arguments.pop("output")
        try:
            run = Run(str(self.name), self.settings(ctx), self.writes, **output)
            run.check_destination(self.resumes)
            assert self.callback is not None
            self.callback(run, **arguments)
            return run.finish()
        except BrokenPipeError:
            raise
        except (LagmarkError, OSError, MemoryError) as error:
            return fail(error, output.get("as_json", False), self._translation(str(error), ctx.params))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.params:
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "heading", "") or "Options", []).append(record)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in self.examples.splitlines()))
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def _bundled(self, values: Settings) -> Settings:
        arguments: Settings = {}
        for parameter in self.params:
            name = str(parameter.name)
            if group := getattr(parameter, "bundle", ""):
                arguments.setdefault(group, {}).update({name: values[name]} if _given(values[name]) else {})
            else:
                arguments[name] = values[name]
        return arguments

    def _translation(self, message: str, values: Settings) -> str:
        """The library's messages name Python's options. This gives the command's names for them."""
        keys = [key_of(parameter) for parameter in self.params if isinstance(parameter, click.Option)]
        given = [file for file in FILES if values.get(file)]
        files = [file for file in given if str(values[file]) in message] or given
        pairs = []
        for name in dict.fromkeys(re.findall(r"\b([a-z][a-z_0-9]*)=", message)):
            spellings = [name, f"{name}_column", *(f"{file}_{name}" for file in files)]
            if flags := as_flags([key for key in spellings if key in keys], " or "):
                pairs.append(f"{name}= is {flags}")
        return f"\nOn the command line, {'; '.join(pairs)}." if pairs else ""


def command(name: str, **settings: Any) -> Callable[..., Command]:
    """Make a `Command` with the output options."""

    def decorate(function: Callable[..., None]) -> Command:
        own = vars(function).pop("__click_params__", [])
        _output_options(function)
        vars(function)["__click_params__"] += own  # Click lists them in reverse, so the output options come last.
        return click.command(name, cls=Command, **settings)(function)

    return decorate


def fail(error: Exception, as_json: bool, hint: str = "") -> int:
    code = Exit.NO_FIT if isinstance(error, UnfitError) else Exit.BAD_INPUT
    code = Exit.WOULD_OVERWRITE if isinstance(error, OverwriteError) else code
    message = "There is not enough memory for this run." if isinstance(error, MemoryError) else str(error)
    tell(f"error: {message}{hint}")
    if as_json:
        print_json({"error": message, "exit_code": int(code)})
    return int(code)


def _mend(error: click.UsageError) -> str:
    """The usual slips of a first command line."""
    if isinstance(error, click.NoSuchOption) and error.option_name in ("--lag", "--early"):
        return "A lag and its early rule go in the formula, as in \"value(bili, lag=1, early='zero') + age\"."
    if "extra argument" in error.message:
        return (
            "Put the whole formula in quotes, and name the files with --subjects and --assays. "
            "Join an option's values with commas and no spaces, as in 1,3."
        )
    return ""


def _given(value: object) -> bool:
    return value is not None and value != ()
