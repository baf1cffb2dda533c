"""The command tree. Each command lives in a module of its own, imported when it is asked for."""

from importlib import import_module
from typing import Any

import click
from numba.core import event

from cvmatch import __version__
from cvmatch.core.errors import error


class _Commands(click.Group):
    """Finds commands by module and name, and turns bad input into one line and a non-zero exit."""

    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.modules, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.modules:
            return getattr(import_module(f"cvmatch.cli.{self.modules[cmd_name]}"), cmd_name)
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except error as cause:
            raise click.ClickException(str(cause)) from None


class _CompileNotice(event.Listener):
    """Explains the pause on first use."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            click.echo("Compiling for this processor; later runs start at once.", err=True)

    def on_end(self, _: event.Event) -> None:
        pass


@click.group(
    cls=_Commands,
    modules={"match": "match", "search": "search", "track": "track", "points": "points", "stereo": "stereo"},
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def main() -> None:
    """Match, track and measure depth in your own images."""
    click.get_current_context().with_resource(event.install_listener("numba:compile", _CompileNotice()))


@main.group(
    cls=_Commands,
    modules={
        "keypoints": "train_keypoints",
        "oneway": "train_oneway",
        "cnn": "train_network",
        "deepcd": "train_network",
        "sparse": "train_sparse",
    },
)
def train() -> None:
    """Train a model on your own images."""


@main.group(
    cls=_Commands,
    modules={**dict.fromkeys(("sequences", "photos", "patches"), "evaluate_features"), "stereo": "evaluate_stereo"},
)
def evaluate() -> None:
    """Compare methods on your own data."""


@main.group(cls=_Commands, modules={"colmap": "export"})
def export() -> None:
    """Write features and matches for another tool."""
