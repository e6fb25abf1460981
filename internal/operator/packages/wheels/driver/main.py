"""Runs pip for another machine, and lets it handle nothing but wheels.

The first argument holds that machine's values for environment markers, which pip
otherwise takes from this computer even when it is told the platform. The next two are
the only folders that pip may change: one for its temporary files, one for its output.
"""
import json
import os
import runpy
import sys
import tempfile

from report import quote, stop

MARKERS, TEMP, OUTPUT = sys.argv[1:4]
del sys.argv[1:4]
OWN = [os.path.realpath(TEMP), os.path.realpath(OUTPUT)]
STARTS = ("subprocess.Popen", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event that changes files: where its arguments have a path, and that path's dir_fd.
CHANGES = {
    "os.mkdir": [(0, 2)], "os.remove": [(0, 1)], "os.rmdir": [(0, 1)], "os.rename": [(0, 2), (1, 3)],
    "os.chmod": [(0, 2)], "os.chown": [(0, 3)], "os.utime": [(0, 3)], "os.truncate": [(0, None)],
    "os.chflags": [(0, None)], "os.setxattr": [(0, None)], "os.removexattr": [(0, None)],
}


def is_own(path, dir_fd=None):
    if isinstance(path, int):  # It was judged when it was opened.
        return True
    path = os.fsdecode(path)
    if dir_fd is None or dir_fd < 0 or os.path.isabs(path):
        return any((os.path.realpath(path) + os.sep).startswith(own + os.sep) for own in OWN)
    if os.sep in path or path == os.pardir:
        return False
    above = (os.stat("./" + "../" * up, dir_fd=dir_fd) for up in range(64))
    return any(os.path.samestat(folder, os.stat(own)) for folder in above for own in OWN)


def audit(event, args):
    # These are exceptions, since pip tries such things as `rustc --version` and does without.
    if event in STARTS:
        raise PermissionError("PLAYPEN_NO_BUILD")
    if event == "open":
        allowed = not args[2] & WRITING or args[0] == os.devnull or is_own(args[0])
    elif event in CHANGES:
        allowed = all(is_own(args[path], fd and args[fd]) for path, fd in CHANGES[event])
    else:
        allowed = event not in ("os.link", "os.symlink")
    if not allowed:
        raise PermissionError("PLAYPEN_NO_WRITE")


def refuse_source(*_, **__):
    stop("PLAYPEN_NO_BUILD")


def refuse_requirement(_, req, *__, **___):
    stop("PLAYPEN_NO_BUILD", quote(req))


def only_wheels(prepare):
    # pip fetches and unpacks source that is named by URL or path, even under --only-binary.
    def guarded(self, req, *args, **kwargs):
        if req.link.is_file and not os.path.exists(req.link.file_path):
            stop("PLAYPEN_NO_FILE", quote(req))
        if not req.link.is_wheel or req.link.is_vcs or req.link.is_existing_dir():
            refuse_requirement(self, req)
        return prepare(self, req, *args, **kwargs)

    return guarded


def only_names(parse):
    # A wheel could otherwise have this computer request any address, or read any file.
    def guarded(req_string, comes_from=None, *args, **kwargs):
        req = parse(req_string, comes_from, *args, **kwargs)
        if comes_from is not None and req.link is not None:
            stop("PLAYPEN_NO_URL", "%s asks for %s" % (getattr(comes_from, "name", None) or "a wheel", req.name))
        return req

    return guarded


def naming_bad_text(get_file_content):
    # pip would end with a traceback that names no file.
    def guarded(url, *args, **kwargs):
        try:
            return get_file_content(url, *args, **kwargs)
        except UnicodeDecodeError as error:
            stop("PLAYPEN_NO_TEXT", "line %d of %s" % (error.object.count(b"\n", 0, error.start) + 1, url))

    return guarded


def guard_pip():
    """Raises if any part of pip that it replaces is not there."""
    from pip._vendor.packaging import markers

    machine = json.loads(MARKERS)
    markers.default_environment = dict(markers.default_environment(), **machine).copy

    import choose
    from pip._internal.cli import req_command
    from pip._internal.operations import prepare
    from pip._internal.req import constructors, req_file

    if "install_req_from_req_string" not in req_command.RequirementCommand.make_resolver.__code__.co_names:
        raise LookupError("dependencies are parsed elsewhere")
    for owner, name, wrap in (
        (req_command, "install_req_from_req_string", only_names),
        (constructors, "install_req_from_req_string", only_names),
        (prepare.RequirementPreparer, "prepare_linked_requirement", only_wheels),
        (prepare.RequirementPreparer, "_prepare_linked_requirement", only_wheels),
        (prepare.RequirementPreparer, "prepare_editable_requirement", lambda _: refuse_requirement),
        (prepare, "unpack_file", lambda _: refuse_source),
        (prepare, "unpack_vcs_link", lambda _: refuse_source),
        (req_file, "get_file_content", naming_bad_text),
        *choose.replacements(machine["python_full_version"]),
    ):
        setattr(owner, name, wrap(getattr(owner, name)))


sys.dont_write_bytecode, tempfile.tempdir = True, TEMP
try:
    import pip
except ImportError:
    stop("PLAYPEN_NO_PIP")
sys.addaudithook(audit)
try:
    guard_pip()
except Exception:
    stop("PLAYPEN_ODD_PIP", getattr(pip, "__version__", "of no version"))
runpy.run_module("pip", run_name="__main__", alter_sys=True)
