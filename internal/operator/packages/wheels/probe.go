package wheels

// Probe is a Python script that prints the job.Platform that it runs on. Lists of runs show its first line.
const Probe = `"playpen wheels asks which Python this machine has"
import os, platform, re, subprocess, sys, glob
if sys.implementation.name != "cpython":
    sys.exit("wheels are chosen only for CPython")
try:
    libc = "glibc-" + re.search(r"2\.\d+", os.confstr("CS_GNU_LIBC_VERSION")).group()
except (ValueError, OSError, TypeError):
    said = subprocess.run(glob.glob("/lib/ld-musl-*")[:1], stderr=subprocess.PIPE).stderr
    libc = "musl-" + re.search(r"Version (1\.\d+)", said.decode()).group(1)
print("%d.%d.%d" % sys.version_info[:3], platform.machine(), libc, sep="/")
`
