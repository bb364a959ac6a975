"""Runs a command and writes its peak memory, in bytes, to a file. Usage: peak.py FILE COMMAND...

Linux starts a child's peak at its parent's, so the parent has to be a process as small as this.
"""

import resource
import subprocess
import sys
from pathlib import Path


def with_peak(report: Path, *command: object) -> list[str]:
    """The command line that runs ``command`` through this script."""
    return [sys.executable, __file__, str(report), *map(str, command)]


if __name__ == "__main__":
    status = subprocess.call(sys.argv[2:])
    Path(sys.argv[1]).write_text(str(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
    sys.exit(status)
