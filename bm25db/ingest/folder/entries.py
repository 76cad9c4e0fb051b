"""What the system says of a folder's entry, such as that it is hidden, a link, a recycle bin or online-only."""

import ctypes
import os
import re
import stat
import sys
from collections.abc import Collection

_JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT
_DATALESS = 0x40000000  # SF_DATALESS, of macOS
_NOT_ON_DISK = 0x400000 | stat.FILE_ATTRIBUTE_OFFLINE  # The first is FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS.
# Those of Windows, of macOS and Linux, and of file servers, whose snapshots hold deleted files too.
_RECYCLE_BIN = re.compile(
    r"RECYCLE[RD]|(?i:\$recycle\.bin|\.trash(es|-\d+)?|network trash folder|[#@.]recycle|#snapshot|@recently-snapshot)"
)

if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateFileW.restype = ctypes.c_void_p


def is_link(entry: os.DirEntry[str]) -> bool:
    """A symbolic link, or a junction of Windows."""
    if entry.is_symlink():
        return True
    return entry.is_dir() and getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) == _JUNCTION


def is_marked_hidden(status: os.stat_result) -> bool:
    return _has(status, windows=stat.FILE_ATTRIBUTE_HIDDEN, macos=stat.UF_HIDDEN)


def is_online_only(status: os.stat_result) -> bool:
    """Whether reading the file would download it."""
    return _has(status, windows=_NOT_ON_DISK, macos=_DATALESS)


def _has(status: os.stat_result, windows: int, macos: int) -> bool:
    return bool(getattr(status, "st_file_attributes", 0) & windows or getattr(status, "st_flags", 0) & macos)


def change_time(path: str, status: os.stat_result) -> int:
    """When the file or its attributes last changed. A program that edits a file cannot easily put this time back."""
    if sys.platform == "win32":  # There `stat` gives the time of creation in its place.
        read_attributes, share_all, open_existing = 0x80, 7, 3
        handle = ctypes.c_void_p(_kernel.CreateFileW(path, read_attributes, share_all, None, open_existing, 0, None))
        info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO: the times of creation, access, writing and change.
        _kernel.GetFileInformationByHandleEx(handle, 0, info, ctypes.sizeof(info))
        _kernel.CloseHandle(handle)
        return info[3] or status.st_ctime_ns  # It stays zero on a failure, and on a drive that has no such time.
    return status.st_ctime_ns


def real_name(name: str) -> str:
    """Older macOS puts `.NAME.icloud` in the place of an online-only file."""
    return name[1:].removesuffix(".icloud") if name.startswith(".") and name.endswith(".icloud", 2) else name


def is_recycle_bin(name: str, beside: Collection[str]) -> bool:
    """`beside` has the names in the same folder, by which Thunderbird's bin is known."""
    return bool(_RECYCLE_BIN.fullmatch(name)) or (name in ("Trash", "Trash.sbd") and "Trash.msf" in beside)
