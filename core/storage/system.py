"""Where Windows and macOS need more than Linux does for a file to be private, durable and replaced in one step."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PLATFORM: str = sys.platform
_F_FULLFSYNC = 51
_RENAME_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
# By number, since their names depend on the language of the system.
_SYSTEM, _ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"
_MOUNTS = Path("/proc/self/mounts")
_SHARES = re.compile(r"nfs\d?|cifs|smb\w*|afs|ceph|lustre|davfs|(fuse\.)?(glusterfs|sshfs|s3fs|rclone|gcsfuse)")


def network_share(path: Path) -> str | None:
    """A sentence if the path is on one, as far as Linux's mounts or a Windows path show it."""
    path, kind, longest = path.resolve(), "", -1
    with suppress(OSError):
        for _, written, its_kind, *_ in map(bytes.split, _MOUNTS.read_bytes().splitlines()):
            place = Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), written)))
            if path.is_relative_to(place) and len(place.parts) >= longest:
                kind, longest = its_kind.decode(), len(place.parts)
    if not (_SHARES.fullmatch(kind) or path.drive.startswith("\\\\")):
        return None
    return (
        f"{path} is on a network share, where SQLite's locks can fail, and the ledger and budget be damaged. "
        "Keep a member's folder on a local disk."
    )


def flush_to_disk(handle: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache."""
    if PLATFORM == "darwin":
        import fcntl

        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(handle, _F_FULLFSYNC)
            return
    os.fsync(handle)


def rename(source: str | Path, target: Path) -> None:
    """Replace the target in one step. Windows refuses while a reader or a virus scanner has either one open."""
    for pause in _RENAME_PAUSES if PLATFORM == "win32" else ():
        with suppress(PermissionError):
            os.replace(source, target)
            return
        time.sleep(pause)
    os.replace(source, target)


def make_private(folder: Path) -> None:
    """On Windows, where a mode means nothing, keep a folder and all that will be in it to its user and the system."""
    if PLATFORM != "win32":
        return
    tools = Path(os.environ.get("SYSTEMROOT", "C:/Windows")) / "System32"
    try:
        user = re.findall(rb"S-1-[0-9-]+", subprocess.check_output([tools / "whoami.exe", "/user", "/nh"]))[-1]
        grants = [f"*{sid}:(OI)(CI)F" for sid in (user.decode(), _SYSTEM, _ADMINISTRATORS)]
        subprocess.check_output([tools / "icacls.exe", folder, "/inheritance:r", "/grant:r", *grants])
    except (subprocess.CalledProcessError, IndexError):
        raise OSError(0, "its access list cannot be set") from None
