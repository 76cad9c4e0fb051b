"""Whether a program has a file open for writing, as far as the system tells."""

import os
import subprocess
import sys
from contextlib import suppress
from glob import iglob
from pathlib import Path
from stat import S_IWUSR

if sys.platform == "win32":
    import _winapi

    _SHARE_READ_AND_DELETE, _SHARING_VIOLATION = 5, 32

    def has_writer(path: Path) -> bool:
        try:
            mode = (_winapi.GENERIC_READ, _SHARE_READ_AND_DELETE, _winapi.NULL, _winapi.OPEN_EXISTING, 0, _winapi.NULL)
            _winapi.CloseHandle(_winapi.CreateFile(str(path), *mode))
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
        return False

elif sys.platform == "darwin":

    def has_writer(path: Path) -> bool:
        modes = subprocess.run(["/usr/sbin/lsof", "-Fa", "--", path], capture_output=True, check=False).stdout.split()
        return b"aw" in modes or b"au" in modes

else:

    def has_writer(path: Path) -> bool:
        for descriptor in iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob raises if a process ends meanwhile)
            with suppress(OSError):
                if Path(descriptor).readlink() == path and os.lstat(descriptor).st_mode & S_IWUSR:
                    return True
        return False
