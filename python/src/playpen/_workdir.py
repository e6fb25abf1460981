"""Sends what the operator puts in `work_dir`, once for each change."""

from __future__ import annotations

import os
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from ._errors import Refused

MAX_FILES = 100_000
MAX_BYTES = 16 << 30
_LEFT_OUT = ("node_modules", "__pycache__", "playpen-out")

# What internal/client/ignore/credentials.go lists, less the hidden names.
_CREDENTIALS = (
    "*.kdbx *.ppk cosign.key id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk rclone.conf credentials.json "
    "application_default_credentials.json client_secret*.json service-account*.json service_account*.json *.tfstate "
    "*.tfstate.backup _netrc kaggle.json containers/auth.json huggingface/token huggingface/stored_tokens"
)

Stamps = dict[str, tuple[int, int, int]]


class WorkDir:
    """Remembers which of a folder's files the workspace has."""

    def __init__(self, path: Path) -> None:
        home = _host_home()
        if any(_same(folder, home) for folder in (path, *path.parents)) or path.is_relative_to(home):
            raise ValueError(f"work_dir {path} is in $PLAYPEN_HOME, which holds the host's keys; choose another folder")
        path.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._sent: Stamps = {}
        # The credentials that were found, and whether the model has been told of each.
        self._left_out: dict[str, bool] = {}

    def stage(self, into: Path) -> Stamps:
        """Copies the regular files that are new or changed, through no link. Give the result to `sent`."""
        home = _host_home()
        secret = (home, home / "keys")
        staged: Stamps = {}
        size = 0
        self._path.mkdir(parents=True, exist_ok=True)
        for folder, folders, files, fd in os.fwalk(self._path):
            if any(_same(fd, s) for s in secret):
                folders.clear()
                continue
            folders[:] = filter(_wanted, folders)
            prefix = os.path.relpath(folder, self._path)
            for name in filter(_wanted, files):
                with suppress(FileNotFoundError):
                    info = os.stat(name, dir_fd=fd, follow_symlinks=False)
                    path = os.path.normpath(os.path.join(prefix, name))
                    if not stat.S_ISREG(info.st_mode) or self._sent.get(path) == _stamp(info):
                        continue
                    if any(PurePath(path.lower()).match(glob) for glob in _CREDENTIALS.split()):
                        self._left_out.setdefault(path, False)
                        continue
                    size += info.st_size
                    if len(staged) >= MAX_FILES or size > MAX_BYTES:
                        raise Refused(f"work_dir holds over {MAX_FILES} files or {MAX_BYTES >> 30} GiB; move some out")
                    _copy(name, fd, into / path)
                    staged[path] = _stamp(info)
        return staged

    def sent(self, staged: Stamps, landed: Iterable[str]) -> None:
        """Records that the workspace has what was staged, and what came from it."""
        self._sent |= staged
        for path in landed:
            with suppress(OSError):
                self._sent[path] = _stamp(os.lstat(self._path / path))

    def take_left_out(self) -> list[str]:
        """Returns the credentials that were not sent, each of them once."""
        names = [name for name, told in self._left_out.items() if not told]
        self._left_out = dict.fromkeys(self._left_out, True)
        return names

    def forget(self) -> None:
        self._sent = {}


def _wanted(name: str) -> bool:
    return not name.startswith(".") and name not in _LEFT_OUT and name.isprintable()


def _stamp(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_ino, info.st_size, info.st_ctime_ns


def _copy(name: str, folder: int, dest: Path) -> None:
    # The name may have become a link or a pipe since it was looked at.
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as source:
        mode = os.fstat(source.fileno()).st_mode
        if stat.S_ISREG(mode):
            dest.parent.mkdir(parents=True, exist_ok=True)
            with dest.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            dest.chmod(0o600 | mode & 0o100)


def _same(a: Path | int, b: Path) -> bool:
    try:
        return os.path.samestat(os.stat(a), os.stat(b))
    except (FileNotFoundError, NotADirectoryError):
        return False


def _host_home() -> Path:
    """Returns the folder that the `playpen` program would use."""
    if named := os.environ.get("PLAYPEN_HOME"):
        return Path(named).resolve()
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    if not data.is_absolute():
        data = Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".local/share")
    return (data / "playpen").resolve()
