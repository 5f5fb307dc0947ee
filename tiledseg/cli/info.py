"""``tiledseg info``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.io import storage
from tiledseg.jobs.info import describe
from tiledseg.options.groups import Options


def run(arguments: Namespace) -> None:
    """Say what tiledseg makes of a path."""
    facts = describe(storage.locate(arguments.path), Options.among(vars(arguments)))
    display.print_facts(facts, arguments.json)
