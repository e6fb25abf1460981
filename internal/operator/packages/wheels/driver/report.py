"""Tells the Go side what happened, in lines that start with a mark."""
import os
import re


def say(mark, detail):
    os.write(2, ("\n%s %s\n" % (mark, detail)).encode("utf-8", "replace"))


def note(text):
    """Passes on something that the user should know although pip succeeds."""
    say("PLAYPEN_NOTE", text)


def stop(mark, detail=""):
    """Ends the process, as pip might catch an exception and try another way."""
    say(mark, detail)
    os._exit(1)


def origin(req):
    """Says why a requirement is there, such as "needed by a 1.0, from line 2 of r.txt"."""
    steps, parent = [], req.comes_from
    while parent is not None and not isinstance(parent, str):
        steps.append("needed by " + " ".join(parent.link.filename.split("-")[:2]))
        parent = parent.comes_from
    line = re.match(r"-[rc] (.*) \(line (\d+)\)$", parent or "")
    if line:
        steps.append("from line %s of %s" % (line[2], line[1]))
    return ", ".join(steps)


def quote(req):
    """Returns a requirement that is a URL or a path, with its origin. A link hides its password as a string."""
    what = "%s @ %s" % (req.name, req.link) if req.name else str(req.link)
    where = origin(req)
    return "%s (%s)" % (what, where) if where else what
