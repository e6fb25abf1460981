"""Puts a Playpen wheel set on Python's path, and says what it holds when something is missing.

The runner writes NAME, BUILT_FOR, PACKAGES, AFTER_SYSTEM, STARTUP_FILE and STARTUP_LINE above
this text. It runs in every Python of a job, so it imports little, and is valid in old versions too.
"""
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
RUNNING_ON = "Python %d.%d on %s" % (sys.version_info[0], sys.version_info[1], os.uname()[4])
try:
    os.confstr("CS_GNU_LIBC_VERSION")
except (OSError, ValueError):
    RUNNING_ON += " with musl"
FITS = BUILT_FOR in ("", RUNNING_ON)


def tell(missing):
    if FITS:
        why = "%s is not in the wheel set %s, which has %s; add it on the host with `playpen wheels add --name %s PACKAGE` (a live workspace must then be stopped and started again)" % (
            missing, NAME, ", ".join(PACKAGES), NAME)
    else:
        why = "the wheel set %s is for %s and was left out, as this is %s; fetch it again on the host with `playpen wheels refetch %s`" % (
            NAME, BUILT_FOR, RUNNING_ON, NAME)
    sys.stderr.write("playpen: %s\n" % why)


def add_set():
    import site

    # After what the job has installed for itself.
    own = (site.USER_SITE or HERE,)
    if sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):
        own += (sys.prefix,)
    system = [i for i, p in enumerate(sys.path) if p.endswith("-packages") and not p.startswith(own)]
    before = len(sys.path)
    site.addsitedir(os.path.join(os.path.dirname(HERE), "site-packages"))
    if system and not AFTER_SYSTEM:
        sys.path[system[0]:] = sys.path[before:] + sys.path[system[0]:before]


def on_exception(kind, error, trace):
    USUAL_HOOK(kind, error, trace)
    if kind.__name__ == "ModuleNotFoundError" and error.name and "." not in error.name:
        tell(error.name)


class WatchPip:
    """A finder that finds nothing, but learns when pip starts."""

    @staticmethod
    def find_spec(name, *_):
        if name != "pip._internal.cli.main":
            return
        import logging

        usual, mark = logging.getLogRecordFactory(), "No matching distribution found for "

        def record(*args, **kwargs):
            made = usual(*args, **kwargs)
            if made.levelno >= logging.ERROR and made.getMessage().startswith(mark):
                tell(made.getMessage()[len(mark):])
            return made

        logging.setLogRecordFactory(record)


class WatchVirtualenvs:
    """A finder that finds nothing, but gives the startup file to the virtualenvs that this program makes.

    They ignore the one in the job's home, and would lose the set when a script sets PYTHONPATH.
    """

    made = None

    @classmethod
    def find_spec(cls, name, *_):
        if name in ("venv", "virtualenv") and cls.made is None and hasattr(sys, "addaudithook"):
            import atexit

            cls.made = set()
            sys.addaudithook(cls.notice)
            atexit.register(cls.finish)

    @classmethod
    def notice(cls, event, args):
        if event == "open" and args[2] & os.O_CREAT and str(args[0]).endswith("pyvenv.cfg"):
            cls.made.add(os.path.dirname(os.path.abspath(args[0])))

    @classmethod
    def finish(cls):
        import glob

        for top in list(cls.made):
            for folder in glob.glob(os.path.join(glob.escape(top), "lib", "*", "site-packages")):
                with open(os.path.join(folder, STARTUP_FILE), "w") as f:
                    f.write(STARTUP_LINE)


def run_hidden_namesake():
    for folder in sys.path:
        path = os.path.join(folder, "sitecustomize.py")
        if os.path.abspath(folder) != HERE and os.path.isfile(path):
            with open(path, "rb") as f:
                exec(compile(f.read(), path, "exec"), {"__name__": "sitecustomize", "__file__": path})
            return


if sys.version_info[0] >= 3:
    run_hidden_namesake()
    if FITS:
        add_set()
    USUAL_HOOK, sys.excepthook = sys.excepthook, on_exception
    sys.meta_path[:0] = [WatchPip, WatchVirtualenvs]
