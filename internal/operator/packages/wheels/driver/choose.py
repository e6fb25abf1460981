"""Has pip choose the versions that `pip install` would on the machine, without touching source code.

Under --only-binary, pip goes back through the years until it finds versions whose dependencies all have wheels, and
says nothing. So pip is shown source releases too, but is handed an empty wheel in place of each. If one of those is
in its final choice, the request is refused.
"""
import json
import os
import re
import tempfile
import zipfile

from pip._internal.cli import cmdoptions
from pip._internal.index.package_finder import CandidateEvaluator, LinkEvaluator
from pip._internal.models.candidate import InstallationCandidate
from pip._internal.models.format_control import FormatControl
from pip._internal.models.link import Link
from pip._internal.resolution.resolvelib.factory import Factory
from pip._internal.resolution.resolvelib.resolver import Resolver
from pip._internal.utils.urls import path_to_url
from pip._vendor.packaging.specifiers import SpecifierSet
from pip._vendor.packaging.utils import canonicalize_name
from pip._vendor.packaging.version import parse as parse_version

from report import note, origin, stop

# Each of these has an entry for a project, by its canonical name.
linux_wheels = {}  # The links of its wheels for any kind of Linux.
newest_wheel = {}  # The newest version that has a wheel for the machine.
newest_allowed = {}  # The newest version that pip could choose from.
passed_over = {}  # The newest version that was left out for having wheels only for other machines.

stand_ins = {}  # For the link of each empty wheel, that of the source which it stands for.
NO_SOURCE = Link("file:///no-source.tar.gz")


def version_of(wheel):
    return parse_version(wheel.filename.split("-")[1])


def keep_newest(table, name, candidates):
    for candidate in candidates:
        table[name] = max(table.get(name, candidate.version), candidate.version)


def runs_on(link, python):
    try:
        return python in SpecifierSet(link.requires_python or "")
    except ValueError:  # pip ignores one that it cannot read, too.
        return True


def noting_linux_wheels(evaluate_link, python):
    def wrapped(self, link):
        name = canonicalize_name(self.project_name)
        parts = re.match(r"([^-]+)-\d[^-]*-.*linux[^-]*\.whl$", link.filename)
        is_offered = parts and canonicalize_name(parts[1]) == name and not link.is_yanked
        # With --only-binary, the user has asked for the newest wheels that fit, however old.
        if is_offered and "source" in self._formats and runs_on(link, python):
            linux_wheels.setdefault(name, set()).add(link)
        return evaluate_link(self, link)

    return wrapped


def built_elsewhere(name):
    """Returns a source release for each version that has a wheel for some Linux. None is ever fetched."""
    releases = []
    for wheel in linux_wheels.get(name, ()):
        try:
            releases.append(InstallationCandidate(name, str(version_of(wheel)), NO_SOURCE))
        except ValueError:  # Its version is not valid, so pip would not choose it.
            pass
    return releases


def narrowing(compute_best_candidate):
    def wrapped(self, candidates):
        name = canonicalize_name(self._project_name)
        keep_newest(newest_wheel, name, [c for c in candidates if c.link.is_wheel])
        elsewhere = built_elsewhere(name)
        allowed = self.get_applicable_candidates(candidates)
        if not allowed:
            # A project that has no wheel here and no source, such as torch on musl, must not send pip back either.
            candidates = candidates + elsewhere
        elif any(c.link.is_wheel for c in allowed):
            # A project that no longer builds for this machine is taken at the last version for which it did.
            built = {c.version for c in elsewhere}
            dropped = {c for c in allowed if not c.link.is_wheel and c.version in built}
            keep_newest(passed_over, name, dropped)
            candidates = [c for c in candidates if c not in dropped]
        result = compute_best_candidate(self, candidates)
        if result.best_candidate:
            keep_newest(newest_allowed, name, [result.best_candidate])
        return result

    return wrapped


def empty_wheel(name, version):
    stem = "%s-%s" % (name.replace("-", "_"), re.sub(r"[^\w.+!]", "_", str(version)))
    path = os.path.join(tempfile.gettempdir(), stem + "-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(stem + ".dist-info/METADATA", "Metadata-Version: 2.1\nName: %s\nVersion: %s\n" % (name, version))
        wheel.writestr(stem + ".dist-info/WHEEL", "Wheel-Version: 1.0\n")
    return Link(path_to_url(path))


def describe(req, version, source):
    """Says what the Go side needs to know of a version that pip chose and that has no wheel."""
    name = canonicalize_name(req.name)
    return {
        "name": name, "version": str(version), "origin": origin(req),
        "other": str(newest_wheel.get(name, "")), "buildable": source != NO_SOURCE,
    }


def standing_in(make_candidate):
    def wrapped(self, link, extras, template, name, version):
        # Source that is named by URL or path has no version yet, and is left to the guards.
        if not link.is_wheel and version is not None:
            if self.preparer.require_hashes:  # Every version is pinned, and an empty wheel would fail the hash.
                stop("PLAYPEN_NO_WHEEL", json.dumps([describe(template, version, link)]))
            source, link = link, empty_wheel(name, version)
            stand_ins[link] = source
        return make_candidate(self, link, extras, template, name, version)

    return wrapped


def reviewing(resolve):
    def wrapped(self, *args, **kwargs):
        result = resolve(self, *args, **kwargs)
        chosen = [(req, version_of(req.link)) for req in result.requirements.values()]
        missing = [describe(req, version, stand_ins[req.link]) for req, version in chosen if req.link in stand_ins]
        if missing:
            stop("PLAYPEN_NO_WHEEL", json.dumps(missing))
        for req, version in chosen:
            name = canonicalize_name(req.name)
            if passed_over.get(name, version) > version:
                note("took %s %s, as %s has no wheel for this platform" % (name, version, passed_over[name]))
            elif req.user_supplied and newest_allowed.get(name, version) > version:
                note("took %s %s, as %s does not go with the other packages" % (name, version, newest_allowed[name]))
        return result

    return wrapped


def allowing_wheels(get_allowed_formats):
    def wrapped(self, name):
        formats = get_allowed_formats(self, name)
        if "binary" not in formats:
            note("--no-binary is ignored, as a set holds only wheels")
        return formats | {"binary"}

    return wrapped


def replacements(python):
    """Returns the parts of pip to replace, each as its owner, its name and a function that wraps it."""
    return [
        # This would demand --only-binary beside --platform, so that no source is built for the wrong machine.
        (cmdoptions, "check_dist_restriction", lambda _: lambda *_, **__: None),
        (FormatControl, "get_allowed_formats", allowing_wheels),
        (LinkEvaluator, "evaluate_link", lambda evaluate_link: noting_linux_wheels(evaluate_link, python)),
        (CandidateEvaluator, "compute_best_candidate", narrowing),
        (Factory, "_make_candidate_from_link", standing_in),
        (Resolver, "resolve", reviewing),
    ]
