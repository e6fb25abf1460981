"""The kept interpreter of a live workspace. It needs only the standard library of Python 3.8 or later.

The runner starts it as `python3 -u -`, with this program as stdin and a SOCK_SEQPACKET socket as descriptor 3. Each
message there is one cell: the cell's tag in decimal, a space, and the path of its file if it is to act as a script.
With it come four descriptors: the code, stdout, stderr, and a pipe for the answers. Each answer is a line of JSON:

    {}                                            The cell is about to run. Its code has not been read yet.
    {"image": "BASE64"}                           A PNG to return.
    {"status": 0, "value": "42", "left_out": 0}   The cell has ended. The value may be null. The last counts images.

The tag becomes the soft limit on file locks, by which the runner finds the processes that the cell has started.
Signal 40 asks for the running cell to be interrupted.
"""

from __future__ import annotations

import os
import sys

WORK = os.getcwd()
WORK_PREFIX = os.path.join(WORK, "")
STANDARD_LIBRARY = os.path.dirname(os.__file__)
STANDARD_PATH = [folder for folder in sys.path if (folder + "/").startswith(STANDARD_LIBRARY + "/")]
STARTING_PATH = [folder for folder in sys.path if folder]

# Until main puts the path back, no json.py of the user's can take the place of a module that we need.
sys.path[:] = STANDARD_PATH + STARTING_PATH

import __future__

import array
import ast
import atexit
import binascii
import builtins
import contextlib
import functools
import gc
import importlib.machinery
import importlib.util
import io
import json
import linecache
import re
import resource
import shlex
import signal
import site
import socket
import stat
import time
import traceback
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

INTERRUPT_SIGNAL = 40
RLIMIT_LOCKS = 10

# With these, the answers stay under job.MaxValueSize and the runner's maxAnswerSize.
MAX_VALUE_SIZE = 64 << 10
MAX_IMAGES = 1000
MAX_IMAGES_SIZE = 32 << 20

# A rewritten cell calls the Interpreter by this name among the builtins, which keeps it out of the cell's variables.
# The adapter for smolagents calls its method keep in the same way, so both names must stay.
HELPER = "__playpen__"

ALLOW_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
IS_COROUTINE = 0x80  # This is inspect.CO_COROUTINE. That module is slow to import.


def import_standard(name: str) -> Any:
    """Imports a module that few cells need, whatever they have put on the path."""
    if name not in sys.modules:
        path, sys.path = sys.path, STANDARD_PATH + sys.path
        try:
            importlib.import_module(name)
        finally:
            sys.path = path
    return sys.modules[name]


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"playpen: {message}\n".encode(errors="replace"))


# From a cell's text to its code.

MAGIC = re.compile(
    r"(?P<indent>\s*)(?P<assignment>\w+\s*=\s*)?(?P<name>!(?!=)|%%?[A-Za-z]\w*)(?P<rest>.*)",
    re.DOTALL,
)


class UnknownMagic(Exception):
    """A cell has one of IPython's commands that we lack."""


def parse(source: str, filename: str) -> tuple[ast.Module, list[str]]:
    """Returns the tree of a cell, and the lines that it was made from.

    A line counts as a magic only once Python has refused it, so strings and operators are never touched.
    """
    lines = source.split("\n")
    # What follows a magic such as %%bash is not Python, and may draw an error of its own first.
    replace_magic(lines, next((i for i, line in enumerate(lines) if line.strip()), 0))
    while True:
        try:
            return compile("\n".join(lines), filename, "exec", ast.PyCF_ONLY_AST | ALLOW_AWAIT, True), lines
        except SyntaxError as error:
            if not replace_magic(lines, min(error.lineno or 1, len(lines)) - 1):
                raise


def replace_magic(lines: list[str], index: int) -> bool:
    """Turns a line into Python if it is a magic. All lines keep their numbers."""
    magic = MAGIC.match(lines[index])
    if not magic:
        return False
    name, rest = magic["name"], magic["rest"].strip()
    for following in range(index + 1, len(lines)):
        if not rest.endswith("\\"):
            break
        rest, lines[following] = rest[:-1] + lines[following], ""
    if magic["assignment"]:
        raise UnknownMagic(magic["assignment"] + name)
    if name == "!":
        python = f"{HELPER}.shell({rest!r})"
    elif name == "%pip":
        python = f"{HELPER}.shell({shlex.quote(sys.executable) + ' -m pip ' + rest!r})"
    elif name == "%matplotlib":
        if rest.partition("#")[0].strip() not in ("", "inline"):
            raise UnknownMagic(f"{name} {rest}")
        python = "pass"
    else:
        raise UnknownMagic(name)
    lines[index] = magic["indent"] + python
    return True


def call_helper(method: str, place: ast.stmt, *arguments: ast.expr) -> ast.stmt:
    """Returns a statement that calls a method of the Interpreter, and seems to be at that place."""
    helper = ast.Name(HELPER, ast.Load())
    function = ast.Attribute(helper, method, ast.Load())
    call = ast.Call(function, list(arguments), [])
    statement = ast.Expr(call)
    for node in helper, function, call, statement:
        ast.copy_location(node, place)
    return statement


def keep_last_value(body: list[ast.stmt], lines: list[str]) -> None:
    """Has the last expression hand over its value, unless a semicolon follows it."""
    last = body[-1] if body else None
    if isinstance(last, ast.Expr):
        after = lines[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
        if not after.lstrip().startswith(b";"):
            body[-1] = call_helper("keep", last, last.value)


def refresh_before_imports(body: list[ast.stmt]) -> None:
    """Lets a cell import what it has just written or installed. Loops and functions are left at their full speed."""
    for index, statement in reversed(list(enumerate(body))):
        if isinstance(statement, (ast.If, ast.With, ast.Try)):
            for block in "body", "orelse", "finalbody":
                refresh_before_imports(getattr(statement, block, []))
            for handler in getattr(statement, "handlers", []):
                refresh_before_imports(handler.body)
        elif is_import(statement) and not (index > 0 and is_import(body[index - 1])):
            body.insert(index, call_helper("refresh", statement))


def is_import(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module != "__future__"  # Nothing may come before that one.
    return isinstance(statement, ast.Import)


# What cells import.


def stamp_of(path: str) -> tuple[int, ...] | None:
    """Returns something that changes whenever the file does, or None if it is too new for its times to show that."""
    try:
        info = os.stat(path)
    except OSError:
        return ()
    if abs(time.time() - info.st_ctime) < 0.02:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(STANDARD_LIBRARY + "/")


def first_package_folder() -> int:
    """Returns the place on the path that is after the standard library and before all that is installed."""
    return next((i for i, folder in enumerate(sys.path) if str(folder).endswith("-packages")), len(sys.path))


class Source:
    """The file that one of the user's modules was compiled from."""

    def __init__(self, loader: importlib.machinery.SourceFileLoader) -> None:
        self.path = os.path.abspath(loader.path)
        self.stamp = stamp_of(self.path)
        self.content = loader.get_data(self.path)
        self.code: types.CodeType = loader.source_to_code(self.content, self.path)

    def is_edited(self) -> bool:
        stamp = stamp_of(self.path)
        if stamp is not None and stamp == self.stamp:
            return False
        self.stamp = stamp
        try:
            with open(self.path, "rb") as file:
                return file.read() != self.content
        except OSError:
            return True

    def may_import(self, packages: set[str]) -> bool:
        return any(package_of(name) in packages for name in self.code.co_names)


def package_of(module: str) -> str:
    return module.partition(".")[0]


class UserModules:
    """Has the modules under /work imported anew once they are edited.

    They are always compiled from their source, since a cached .pyc misses an edit of the same second and size.
    """

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.forgotten: weakref.WeakSet[types.ModuleType] = weakref.WeakSet()
        loader_class: Any = importlib.machinery.SourceFileLoader
        usual_get_code, usual_reload = loader_class.get_code, importlib.reload

        def get_code(loader: importlib.machinery.SourceFileLoader, name: str) -> Any:
            path = os.path.abspath(loader.path)
            if not path.startswith(WORK_PREFIX) or is_installed(path):
                return usual_get_code(loader, name)
            source = Source(loader)
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if spec and spec.loader is loader:  # Otherwise the file is only being run, as by runpy.
                self.sources[name] = source
            return source.code

        @functools.wraps(usual_reload)
        def reload(module: types.ModuleType) -> types.ModuleType:
            if module in self.forgotten:  # Python reloads only what it still knows.
                parent = module.__name__.rpartition(".")[0]
                if parent:
                    setattr(importlib.import_module(parent), module.__name__[len(parent) + 1 :], module)
                sys.modules[module.__name__] = module
            return usual_reload(module)

        loader_class.get_code, importlib.reload = get_code, reload

    def forget_edited(self) -> None:
        """Forgets each package that has an edited module, and those that import it."""
        sources = list(self.sources.items())
        stale: set[str] = set()
        found = {package_of(name) for name, source in sources if source.is_edited()}
        if not found:
            return
        while found:
            stale |= found
            importers = {package_of(name) for name, source in sources if source.may_import(stale)}
            found = importers - stale
        self.sources = {name: source for name, source in sources if package_of(name) not in stale}
        for name in list(sys.modules):
            if package_of(name) in stale:
                module = sys.modules.pop(name)
                if isinstance(module, types.ModuleType):
                    self.forgotten.add(module)


class Installations:
    """Puts on the path what pip has installed since Python started."""

    def __init__(self) -> None:
        self.user_folder = site.getusersitepackages() if site.ENABLE_USER_SITE else None
        folders = [self.user_folder] if self.user_folder else []
        self.stamps = {folder: stamp_of(folder) for folder in folders + site.getsitepackages()}

    def add_new(self) -> None:
        for folder, before in self.stamps.items():
            now = self.stamps[folder] = stamp_of(folder)
            unchanged = now is not None and now == before
            if unchanged or not os.path.isdir(folder):
                continue
            if folder == self.user_folder and folder not in sys.path:
                sys.path.insert(first_package_folder(), folder)
            site.addsitedir(folder)  # This reads the .pth files, which `pip install -e` writes.
            sys.path_importer_cache.pop(folder, None)


def forget_folder_listings() -> None:
    """Does the part of importlib.invalidate_caches that cells need. The rest is too slow to do for each."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None or str(folder) == WORK or str(folder).startswith(WORK_PREFIX):
            sys.path_importer_cache.pop(folder, None)


class AfterImport:
    """A finder that changes some modules when they have been imported, so that we need not import them first."""

    def __init__(self, changes: dict[str, Callable[[Any], None]]) -> None:
        self.changes = changes

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.changes else None
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        usual = spec.loader.exec_module

        def exec_module(module: types.ModuleType) -> None:
            usual(module)
            self.changes[name](module)

        vars(spec.loader)["exec_module"] = exec_module
        return spec


def fork_by_default(context: Any) -> None:
    """Only a forked worker has a cell's functions, as there is no script for it to import.

    Calling set_start_method would make the cell's own call of it fail.
    """
    context._default_context._default_context = context._default_context.get_context("fork")


# What cells return.


class Images:
    """The PNGs of one cell."""

    def __init__(self) -> None:
        self.kept: list[bytes] = []
        self.size = 0
        self.left_out = 0
        self.saved: weakref.WeakSet[Any] = weakref.WeakSet()  # The figures that a script has saved as pictures.

    def add(self, png: bytes) -> None:
        if len(self.kept) == MAX_IMAGES or self.size + len(png) > MAX_IMAGES_SIZE:
            self.left_out += 1
        else:
            self.kept.append(png)
            self.size += len(png)

    def add_object(self, value: object) -> None:
        """Adds the picture of a value, if it has one."""
        figure_class = getattr(sys.modules.get("matplotlib.figure"), "Figure", None)
        if figure_class and isinstance(value, figure_class):
            self.add_figure(value)
        elif hasattr(type(value), "_repr_png_"):
            with contextlib.suppress(NotImplementedError):
                self.add_representation(value)

    def add_representation(self, value: Any) -> None:
        png = value._repr_png_()
        if isinstance(png, tuple):  # IPython allows metadata after it, and base64 in place of bytes.
            png = png[0]
        if isinstance(png, str):
            png = binascii.a2b_base64(png)
        if isinstance(png, (bytes, bytearray, memoryview)):
            self.add(bytes(png))

    def add_figure(self, figure: Any) -> None:
        """Adds a matplotlib figure and closes it, so that it comes back only once."""
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)
        has_more_than_background = len(figure.get_children()) > 1
        comes_back_as_file = figure in self.saved and not figure.stale
        if has_more_than_background and not comes_back_as_file:
            png = io.BytesIO()
            figure.savefig(png, format="png", bbox_inches="tight")
            self.add(png.getvalue())

    def add_open_figures(self) -> None:
        for figure in open_figures():
            self.add_figure(figure)


def open_figures() -> list[Any]:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    managers = registry.get_all_fig_managers() if registry else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: manager.num)]


def discard_open_figures() -> None:
    figures = open_figures()
    if figures:
        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_all()
        say(f"figures that were still open were closed without being drawn ({len(figures)})")


def describe(value: object) -> str:
    """Returns the repr of a value, cut to MAX_VALUE_SIZE bytes of UTF-8."""
    text = repr(value)
    encoded = text[: MAX_VALUE_SIZE + 1].encode(errors="backslashreplace")
    if len(encoded) <= MAX_VALUE_SIZE:
        return encoded.decode()
    mark = f"... [cut: the whole has {len(text)} characters]"
    return encoded[: MAX_VALUE_SIZE - len(mark)].decode(errors="ignore") + mark


# How a cell fails.


def hide_own_frames(error: BaseException | None, seen: set[int]) -> None:
    """Takes our frames out of the traceback of an error, and out of those of the errors behind it."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    shown: list[types.TracebackType] = []
    entry = error.__traceback__
    while entry:
        module = str(entry.tb_frame.f_globals.get("__name__"))
        is_ours = entry.tb_frame.f_globals is globals()
        is_importer = entry.tb_frame.f_code.co_filename.startswith("<frozen importlib")
        is_our_event_loop = not shown and package_of(module) in ("asyncio", "selectors")
        if not (is_ours or is_importer or is_our_event_loop):
            shown.append(entry)
        entry = entry.tb_next
    for kept in reversed(shown):
        entry = types.TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno or 0)
    error.with_traceback(entry)
    is_group = isinstance(error, getattr(builtins, "BaseExceptionGroup", ()))
    members = getattr(error, "exceptions", ()) if is_group else ()
    for other in (error.__cause__, error.__context__, *members):
        hide_own_frames(other, seen)


def print_exception(kind: type[BaseException], error: BaseException, trace: types.TracebackType | None) -> None:
    """Is sys.excepthook. Before Python 3.13, the usual one shows no lines but those of real files."""
    if isinstance(error, SyntaxError) and error.text is None and error.filename and error.lineno:
        error.text = linecache.getline(error.filename, error.lineno) or None
    traceback.print_exception(kind, error, trace)


def install_excepthook() -> None:
    wheel_set: Any = sys.modules.get("sitecustomize")
    if hasattr(wheel_set, "USUAL_HOOK"):  # A wheel set's hook calls that one, and then adds its hint.
        wheel_set.USUAL_HOOK = print_exception
    else:
        sys.excepthook = print_exception


def report(error: BaseException) -> int:
    """Says what a script would on ending with that error, and returns its exit status."""
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return int(error.code or 0) & 0xFF
    try:
        reopen_closed_streams()
        if isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        elif isinstance(error, UnknownMagic):
            known = "!COMMAND, %pip and %matplotlib inline"
            say(f"nothing ran, because `{error}` is not supported; write it in Python, or use one of {known}")
        else:
            hide_own_frames(error, set())
            sys.excepthook(type(error), error, error.__traceback__)
    except BaseException:
        say(f"the cell raised {type(error).__name__}, and showing that failed too")
    return 1


# The process around a cell.


def reopen_closed_streams() -> None:
    """Undoes what one cell has done to all later ones. The builtin `exit` closes stdin, for example."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            closed = getattr(getattr(sys, name, None), "closed", False)
        except ValueError:  # It has been detached from its buffer.
            closed = True
        if closed:
            raw = io.FileIO(descriptor, "w" if descriptor else "r", closefd=False)
            setattr(sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))


def find_c_flush() -> Callable[[None], object]:
    """Returns C's fflush. Python's -u turns C's buffers off, but a library may turn them on again."""
    try:
        flush: Callable[[None], object] = import_standard("ctypes").CDLL(None).fflush
    except (ImportError, OSError, AttributeError):
        return lambda _: None
    return flush


def set_tag(tag: int) -> None:
    with contextlib.suppress(ValueError, OSError):  # A cell may have lowered the hard limit.
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.RLIM_INFINITY))


def do_nothing(*_: object) -> None:
    """Is a signal handler. Unlike SIG_IGN, it is not passed on to the programs that a cell's threads start."""


# Cells that were written as scripts.


class Script:
    """Gives one cell the start and the end of a process of its own, but for the variables."""

    def __init__(self, path: str, main: types.ModuleType) -> None:
        self.path = os.path.join(WORK, path)
        self.main = main
        self.earlier_classes = [value for value in vars(main).values() if issubclass(type(value), type)]
        self.earlier_workers = workers()
        self.exit_handlers: list[functools.partial[object]] = []
        self.undo = contextlib.ExitStack()

    def begin(self, source: str) -> None:
        os.chdir(WORK)
        sys.argv = [self.path]
        vars(self.main).update(__file__=self.path, __dir__=self.names)
        self.undo.callback(vars(self.main).pop, "__file__", None)
        self.undo.callback(vars(self.main).pop, "__dir__", None)
        for name in "stdin", "stdout", "stderr":
            self.undo.callback(setattr, sys, name, getattr(sys, name))
        self.undo.callback(signal.alarm, 0)
        self.catch_exit_handlers()
        folder = os.path.dirname(self.path)
        if folder.startswith(WORK_PREFIX):
            sys.path.insert(0, folder)
            self.undo.enter_context(contextlib.suppress(ValueError))  # The cell may take it off the path itself.
            self.undo.callback(sys.path.remove, folder)
        allow_setting_up_again(source)

    def catch_exit_handlers(self) -> None:
        """Keeps what the cell itself registers with atexit. The handlers of libraries must wait for the real exit."""
        usual = atexit.register

        def register(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
            if sys._getframe(1).f_globals is not vars(self.main):
                return usual(function, *args, **kwargs)
            self.exit_handlers.append(functools.partial(function, *args, **kwargs))
            return function

        self.undo.callback(setattr, atexit, "register", usual)
        vars(atexit)["register"] = register

    def names(self) -> list[str]:
        """Is dir(__main__). If the cell has tests of its own, it hides those of earlier cells from unittest.main()."""
        variables = vars(self.main)
        base = getattr(sys.modules.get("unittest"), "TestCase", ())
        classes = {name: value for name, value in variables.items() if issubclass(type(value), type)}
        tests = {name for name, value in classes.items() if issubclass(value, base) and value.__module__ == "__main__"}
        earlier = {name for name in tests if classes[name] in self.earlier_classes}
        return [name for name in variables if name not in earlier or earlier == tests]

    def end(self) -> None:
        """Does what Python does before it exits."""
        while any(is_busy(worker) for worker in workers() - self.earlier_workers):
            time.sleep(0.005)
        while self.exit_handlers:
            self.exit_handlers.pop()()


def allow_setting_up_again(source: str) -> None:
    """Undoes the settings that the standard library lets a process make only once."""
    if "multiprocessing" in sys.modules:
        sys.modules["multiprocessing"].set_start_method(None, force=True)
    if "asyncio.events" in sys.modules:  # After asyncio.run, get_event_loop would make no loop.
        vars(sys.modules["asyncio.events"])["_event_loop_policy"] = None
    if "logging" in sys.modules and "basicConfig" in source:
        root = sys.modules["logging"].root
        root.handlers.clear()
        root.setLevel("WARNING")


def workers() -> set[Any]:
    """Returns the threads and the child processes that Python would wait for before it exits."""
    threads = sys.modules["threading"].enumerate() if "threading" in sys.modules else []
    children = sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else []
    pools = {thread: pool for thread in threads if (pool := pool_of(thread))}
    of_pools = [child for processes, _ in pools.values() for child in list(processes.values())]
    others = [worker for worker in threads + children if not worker.daemon and worker not in of_pools]
    # In Python 3.8 the threads of a ThreadPoolExecutor are daemons, and are waited for all the same.
    return {*pools, *others, *(thread for thread in threads if queue_of(thread) is not None)}


def queue_of(thread: Any) -> Any:
    """Returns the waiting work of the ThreadPoolExecutor that a thread belongs to, if it belongs to one."""
    return getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {}).get(thread)


def pool_of(thread: Any) -> Any:
    """Returns the processes and the unfinished work of the ProcessPoolExecutor that a thread runs, if it runs one."""
    if hasattr(thread, "pending_work_items"):
        return thread.processes or {}, thread.pending_work_items
    is_of_python_3_8 = thread.name == "QueueManagerThread"
    return getattr(thread, "_args", ())[1:3] if is_of_python_3_8 else None


def is_busy(worker: Any) -> bool:
    """Tells work from the waiting of a pool or a manager, which only the real exit would end."""
    if pool := pool_of(worker):
        return bool(pool[1])
    if hasattr(worker, "pid"):
        return "Manager-" not in worker.name
    queue = queue_of(worker)
    # The queue comes first, or a thread that took its work between the two looks would pass for idle.
    has_queued = queue is not None and not queue.empty()
    frame = sys._current_frames().get(worker.ident)
    if queue is not None:
        return frame is not None and (has_queued or frame.f_code.co_name != "_worker" or "work_item" in frame.f_locals)
    return frame is not None and frame.f_globals is not globals()  # The main thread is here, and waits.


def is_writing_a_file() -> bool:
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            link = "/proc/self/fd/" + name
            if os.lstat(link).st_mode & stat.S_IWUSR and stat.S_ISREG(os.stat(link).st_mode):
                return True
    return False


def flush_open_files() -> None:
    """Writes out the files that were never closed. Finding them is slow, so it first asks whether there are any."""
    if not is_writing_a_file():
        return
    file_class: Any = io.IOBase.__base__
    for thing in gc.get_objects():
        if issubclass(type(thing), file_class):
            with contextlib.suppress(Exception):
                if thing.writable() and stat.S_ISREG(os.fstat(thing.fileno()).st_mode):
                    thing.flush()


class Interpreter:
    """Runs cells one after the other, in a module that is their __main__."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.own_tag = resource.getrlimit(RLIMIT_LOCKS)[0]
        self.requests = socket.socket(fileno=3)
        self.requests.set_inheritable(False)
        self.null = os.open(os.devnull, os.O_RDWR)
        self.flush_c = find_c_flush()
        self.modules = UserModules()
        self.installations = Installations()

        # What lasts from cell to cell.
        self.main = types.ModuleType("__main__")
        vars(self.main)["__builtins__"] = builtins
        self.count = 0
        self.future_flags = 0
        self.event_loop: Any = None
        self.sigint_handler: Any = signal.default_int_handler

        # What belongs to the running cell.
        self.answers: int | None = None
        self.script: Script | None = None
        # The path of the latest cell, if that was a script in /work.
        self.last_script = ""
        self.interruptible = False
        self.interrupted = False
        self.lines_needed = False  # A cell's lines are kept if a later traceback can pass through its functions.
        self.value: str | None = None
        self.images = Images()

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGINT, do_nothing)
        os.dup2(self.null, 0)
        while True:
            tag, path, (code, stdout, stderr, self.answers) = self.receive()
            for pipe, descriptor in (stdout, 1), (stderr, 2):
                os.dup2(pipe, descriptor)
                os.close(pipe)
            set_tag(tag)
            self.script = Script(path, self.main) if path else None
            status = self.run_cell(code)
            set_tag(self.own_tag)
            for descriptor in range(3):  # The runner waits until the cell's pipes are closed.
                os.dup2(self.null, descriptor)
            self.finish_answers(status)

    def receive(self) -> tuple[int, str, Sequence[int]]:
        """Waits for a cell, and returns its tag, path and descriptors. It exits once the runner has hung up."""
        while True:
            try:
                message, extra, _, _ = self.requests.recvmsg(8192, socket.CMSG_SPACE(16), socket.MSG_CMSG_CLOEXEC)
            except BaseException as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    continue  # It comes from a signal handler that a cell has left, such as one for an alarm.
                raise
            if not message:
                os._exit(0)
            tag, _, path = message.partition(b" ")
            return int(tag), os.fsdecode(path), array.array("i", extra[0][2])

    def answer(self, fields: dict[str, object]) -> None:
        line = memoryview(json.dumps(fields).encode() + b"\n")
        while line and self.answers is not None:
            line = line[os.write(self.answers, line) :]

    def finish_answers(self, status: int) -> None:
        for png in self.images.kept:
            self.answer({"image": binascii.b2a_base64(png, newline=False).decode()})
        self.answer({"status": status, "value": self.value, "left_out": self.images.left_out})
        self.close_answers()
        self.value, self.images = None, Images()

    def close_answers(self) -> None:
        answers, self.answers = self.answers, None
        if answers is not None:
            os.close(answers)

    def leave_runner(self) -> None:
        """Runs in a forked child, which must neither take cells nor answer for them."""
        with contextlib.suppress(OSError):
            self.requests.close()
            self.close_answers()

    def run_cell(self, code: int) -> int:
        self.count += 1
        self.interrupted = False
        signal.signal(INTERRUPT_SIGNAL, self.interrupt)
        reopen_closed_streams()
        filename = self.name_cell()
        self.lines_needed = False
        status = self.attempt(lambda: self.execute(code, filename))
        if self.script:
            status = self.end_script(self.script, status)
        if not self.lines_needed:
            linecache.cache.pop(filename, None)
        for figure in open_figures():
            if not self.interrupted:  # Otherwise drawing could take so long that the runner kills us.
                drawing_status = self.attempt(functools.partial(self.images.add_figure, figure))
                status = status or drawing_status
        discard_open_figures()
        return status

    def name_cell(self) -> str:
        """Returns the filename of the cell's code. Some libraries look for files beside the code that calls them."""
        if os.path.isfile(self.last_script):  # It has stayed, so its lines must follow later edits.
            linecache.cache.pop(self.last_script, None)
        self.last_script = self.script.path if self.script and self.script.path.startswith(WORK_PREFIX) else ""
        return self.last_script or f"<cell {self.count}>"

    def end_script(self, script: Script, status: int) -> int:
        if not self.interrupted:
            ending_status = self.attempt(script.end)
            status = status or ending_status
        self.attempt(flush_open_files)
        script.undo.close()
        return status

    def attempt(self, step: Callable[[], None]) -> int:
        """Runs a step that may be interrupted or fail in any way, and returns an exit status."""
        status = 0
        try:
            try:
                self.interruptible = True
                signal.signal(signal.SIGINT, self.sigint_handler)
                step()
            finally:
                self.interruptible = False
                handler = signal.signal(signal.SIGINT, do_nothing)
                self.sigint_handler = signal.default_int_handler if handler is None else handler
        except BaseException as error:
            status = report(error)
        self.flush()
        if os.getpid() != self.pid:
            os._exit(status)  # A forked child ends where the cell does, as it would at the end of a script.
        return status

    def interrupt(self, _: int, frame: types.FrameType | None) -> None:
        """Does what SIGINT would, except that its default action must not take the variables with it."""
        self.interrupted = True
        handler = signal.getsignal(signal.SIGINT)
        if not self.interruptible or handler == signal.SIG_IGN:
            return
        if not callable(handler):
            raise KeyboardInterrupt
        handler(signal.SIGINT, frame)

    def flush(self) -> None:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        self.flush_c(None)

    def execute(self, descriptor: int, filename: str) -> None:
        with open(descriptor, "rb") as file:
            self.answer({})
            source = importlib.util.decode_source(file.read())
        code = self.compile(source, filename)
        if self.script:
            self.script.begin(source)
        self.refresh()
        result = eval(code, vars(self.main))
        if code.co_flags & IS_COROUTINE:
            self.wait_for(result)

    def compile(self, source: str, filename: str) -> types.CodeType:
        linecache.cache[filename] = len(source), None, [line + "\n" for line in source.split("\n")], filename
        tree, lines = parse(source, filename)
        keep_last_value(tree.body, lines)
        refresh_before_imports(tree.body)
        code: types.CodeType = compile(tree, filename, "exec", ALLOW_AWAIT | self.future_flags, True)
        self.future_flags |= code.co_flags & __future__.annotations.compiler_flag
        self.lines_needed = any(isinstance(constant, types.CodeType) for constant in code.co_consts)
        return code

    def wait_for(self, coroutine: object) -> None:
        """Runs a cell that awaits. The loop is kept for the tasks and connections that are bound to it.

        It runs only during such cells, so that the others can call asyncio.run.
        """
        asyncio = import_standard("asyncio")
        if self.event_loop is None or self.event_loop.is_closed():
            self.event_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.event_loop)
        task = self.event_loop.create_task(coroutine)
        try:
            self.event_loop.run_until_complete(task)
        finally:
            if task.cancel():  # Otherwise an interrupted cell would go on during the next one that awaits.
                self.event_loop.run_until_complete(asyncio.wait([task]))
            if not task.cancelled():
                task.exception()  # This keeps asyncio from logging it a second time.

    def show_figures_here(self, pyplot: Any) -> None:
        """Has matplotlib's ways to show a figure return it, whichever backend the cell chooses."""

        @functools.wraps(pyplot.show)
        def show_all(*_: object, **__: object) -> None:
            self.images.add_open_figures()

        def show_one(figure: object, *_: object, **__: object) -> None:
            self.images.add_figure(figure)

        usual_save = pyplot.Figure.savefig

        @functools.wraps(usual_save)
        def save(figure: Any, fname: object, *args: object, **kwargs: object) -> None:
            usual_save(figure, fname, *args, **kwargs)
            path = os.path.abspath(fname) if isinstance(fname, (str, os.PathLike)) else ""
            if self.script and re.fullmatch(re.escape(WORK_PREFIX) + r".*\.(png|jpe?g)", str(path), re.IGNORECASE):
                figure.stale = False  # Any further change to the figure sets this again.
                self.images.saved.add(figure)

        pyplot.show, pyplot.Figure.show, pyplot.Figure.savefig = show_all, show_one, save

    # Cells call the rest.

    def refresh(self) -> None:
        """Lets the next import see the files as they are now."""
        self.installations.add_new()
        self.modules.forget_edited()
        forget_folder_listings()

    def keep(self, value: object) -> None:
        if value is not None:
            self.value = describe(value)
            self.images.add_object(value)

    def display(self, *values: object) -> None:
        """Prints each value and returns its picture, as in a notebook."""
        for value in values:
            print(describe(value))
            self.images.add_object(value)

    def shell(self, command: str) -> None:
        """Runs a line that starts with `!`. As in a notebook, {name} is a variable, and a failure stops nothing."""
        caller = sys._getframe(1)
        variables = {**caller.f_globals, **caller.f_locals}

        def expand(field: re.Match[str]) -> str:
            return field[0].format_map(variables) if field[1] in variables else field[0]

        command = re.sub(r"(?<!\$)\{([A-Za-z_]\w*)(\.\w+)*\}", expand, command)
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self.flush()
        status = import_standard("subprocess").call([shell, "-c", command])
        if status:
            say(f"`{command}` ended with status {status}")
        self.refresh()


def main() -> None:
    interpreter = Interpreter()
    os.register_at_fork(after_in_child=interpreter.leave_runner)
    install_excepthook()
    changes = {"multiprocessing.context": fork_by_default, "matplotlib.pyplot": interpreter.show_figures_here}
    sys.meta_path.insert(0, AfterImport(changes))
    vars(builtins).update({HELPER: interpreter, "display": interpreter.display})

    # As in Jupyter, the user's modules come after the standard library and before all that is installed.
    sys.path[:] = STARTING_PATH
    place = first_package_folder()
    sys.path[place:place] = ["", WORK]
    sys.argv[:] = [""]
    sys.modules["__main__"] = interpreter.main
    interpreter.serve()


main()
