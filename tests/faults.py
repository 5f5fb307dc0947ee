"""Runs of the command line in a process of their own, which a fault can end."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tiledseg.cli.main import run

# Children fork from a server that has done the slow imports once.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tiledseg.cli.segment", "distributed"])


def start(command, trigger=None, signal_number=None):
    """Start a command, which signals itself just before it puts a file that matches in place."""
    process = _processes.Process(target=_run, args=(command, os.getcwd(), trigger, signal_number))
    process.start()
    return process


def status_of(process):
    process.join(300)
    return process.exitcode


def _run(command, folder, trigger, signal_number):
    armed = [trigger]

    def watch(event, arguments):
        is_placing = event in ("os.rename", "os.link")
        if is_placing and any(armed) and re.search(trigger, str(arguments[1])):
            armed.clear()
            os.kill(os.getpid(), signal_number)

    # As at a terminal: a background job inherits Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    sys.addaudithook(watch)
    sys.argv[1:] = command.split()
    run()


def isolated(*kinds):
    """Return the words that run a command in namespaces of its own, or skip the test."""
    words = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *kinds]
    if not shutil.which("unshare") or subprocess.run([*words, "true"]).returncode:
        pytest.skip("this needs Linux namespaces, which unshare cannot make here")
    return words
