"""``tiledseg info``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options
from tiledseg.io import storage
from tiledseg.jobs.info import describe


def run(arguments: Namespace) -> None:
    """Say what tiledseg makes of a path."""
    facts = describe(
        storage.locate(arguments.path), image_options(arguments), scribble_options(arguments)
    )
    display.print_facts(facts, arguments.json)
