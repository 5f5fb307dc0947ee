"""``python -m tiledseg``."""

from tiledseg.cli.main import run

if __name__ == "__main__":
    run()
