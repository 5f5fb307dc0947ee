"""Run a command on a disk that grows until it suffices. Started in a mount namespace."""

import shutil
import subprocess
import sys
from pathlib import Path

from tiledseg.cli.main import main

if __name__ == "__main__":
    subprocess.run(["mount", "-t", "tmpfs", "none", "disk"], check=True)
    Path("disk/a.tif").write_text("earlier")
    for kilobytes in range(16, 8000, 48):
        subprocess.run(["mount", "-o", f"remount,size={kilobytes}k", "disk"], check=True)
        status = main(sys.argv[1:])
        print("status", status, flush=True)
        if not status:
            break
        assert Path("disk/a.tif").read_text() == "earlier"
        assert not Path("disk/a.zarr").exists()
    shutil.copytree("disk", "kept")
