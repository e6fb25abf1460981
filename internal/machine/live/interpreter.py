"""The kept interpreter of a live workspace. It needs only the standard library of Python 3.8 or later.

The runner starts it as `python3 -`, with this program as stdin and a SOCK_SEQPACKET socket as descriptor 3. Each
message there is one cell: the cell's tag in decimal, with four descriptors. They are the code, stdout, stderr, and a
pipe for the answers. Each answer is a line of JSON:

    {}                                 The cell is about to run.
    {"image": "BASE64"}                A PNG to return.
    {"status": 0, "value": "42"}       The cell has ended. The value may be null.

The tag becomes the soft limit on file locks, by which the runner finds the processes that the cell has started.
Signal 40 asks for the running cell to be interrupted.
"""
import array, ast, json, os, resource, signal, socket, sys, traceback

requests = socket.socket(fileno=3)
requests.set_inheritable(False)
signal.signal(40, lambda n, f: signal.getsignal(signal.SIGINT)(signal.SIGINT, f))
scope = {}
null = os.open(os.devnull, os.O_RDWR)
while True:
    tag, extra, _, _ = requests.recvmsg(64, socket.CMSG_SPACE(16), socket.MSG_CMSG_CLOEXEC)
    if not tag:
        break
    code, out, err, answers = array.array("i", extra[0][2])
    resource.setrlimit(10, (int(tag), -1))
    os.dup2(out, 1), os.dup2(err, 2), os.close(out), os.close(err)
    with open(code, "rb") as f, open(answers, "w") as a:
        print("{}", file=a, flush=True)
        status, value = 0, None
        try:
            tree = ast.parse(f.read())
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, "<cell>", "exec"), scope)
            if last:
                v = eval(compile(ast.Expression(last.value), "<cell>", "eval"), scope)
                value = None if v is None else repr(v)
        except BaseException:
            traceback.print_exc()
            status = 1
        os.dup2(null, 1), os.dup2(null, 2)
        print(json.dumps({"status": status, "value": value}), file=a)
