"""`python -m reknit` is the `reknit` command, for when that is not on the path."""

import os
import subprocess
import sys

from reknit import binary

if __name__ == "__main__":
    command = [str(binary()), *sys.argv[1:]]
    # Outside a virtual environment, `watch` takes the first Python on the path. Make it this one.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
