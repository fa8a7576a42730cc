"""changes.py SEED COUNT: makes random changes to the current folder, and prints a line after each."""

import ctypes
import os
import random
import socket
import sys

rand = random.Random(sys.argv[1])
NAMES = "a b d e big log d/a d/b d/e e/a d/e/a a/d".split()
libc = ctypes.CDLL(None)


def scratch():
    return os.path.join(os.environ["TMPDIR"], rand.choice("xy"))


def opened(name, flags, *steps):
    fd = os.open(name, flags | os.O_NONBLOCK, 0o644)
    try:
        for step in steps:
            step(fd)
    finally:
        os.close(fd)


def put(fd):
    os.write(fd, rand.randbytes(rand.choice([1, 9, 5000])))


def as_nobody(name):
    if os.geteuid() == 0:
        os.seteuid(65534)
        try:
            opened(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, put)
            os.unlink(rand.choice(NAMES))
        finally:
            os.seteuid(0)


def bind(name):
    with socket.socket(socket.AF_UNIX) as s:
        s.bind(name)


def link_descriptor(name):
    return lambda fd: libc.linkat(-100, b"/proc/self/fd/%d" % fd, -100, name.encode(), 0x400)


def through_scratch(name):
    other = os.path.join(os.environ["TMPDIR"], "link")
    os.link(name, other, follow_symlinks=False)
    try:
        opened(other, os.O_WRONLY | os.O_NOFOLLOW, put)
    finally:
        os.unlink(other)


def leave(name):
    if os.lstat(name).st_nlink == 1 or os.path.isdir(name) and not any(
            os.lstat(os.path.join(d, f)).st_nlink > 1 for d, _, files in os.walk(name) for f in files):
        os.rename(name, scratch())


CHANGES = [
    os.unlink, os.unlink, os.rmdir, os.mkdir, os.mkdir, os.mkfifo, bind, as_nobody, through_scratch, leave,
    lambda n: os.rename(n, rand.choice(NAMES)),
    lambda n: os.rename(n, rand.choice(NAMES)),
    lambda n: libc.renameat2(-100, n.encode(), -100, rand.choice(NAMES).encode(), 2),
    lambda n: os.link(n, rand.choice(NAMES), follow_symlinks=False),
    lambda n: os.symlink("none", n),
    lambda n: os.rename(scratch(), n),
    lambda n: opened(scratch(), os.O_WRONLY | os.O_CREAT, put),
    lambda n: opened(n, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, put),
    lambda n: opened(n, os.O_RDWR, lambda fd: os.lseek(fd, rand.choice([0, 3, 300_000]), 0), put),
    lambda n: opened(n, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, put),
    lambda n: opened("log", os.O_WRONLY | os.O_APPEND, put, lambda fd: os.ftruncate(fd, 70_000), put),
    lambda n: opened("big", os.O_WRONLY | os.O_APPEND,
                     lambda fd: libc.fallocate(fd, 3, ctypes.c_long(8192), ctypes.c_long(8192))),
    lambda n: opened(".", os.O_WRONLY | os.O_TMPFILE, put, link_descriptor(n), put),
    lambda n: os.truncate(n, rand.randrange(4)),
    lambda n: os.chmod(n, rand.choice([0o700, 0o755, 0o2750, 0o777])),
    lambda n: opened(n, os.O_RDONLY, lambda fd: os.fchmod(fd, 0o711)),
    lambda n: os.lchown(n, rand.randrange(3), rand.randrange(3)),
    lambda n: os.utime(n, (1, rand.randrange(10**9)), follow_symlinks=False),
    lambda n: os.setxattr(n, "user.a", rand.randbytes(3)),
    lambda n: os.removexattr(n, "user.a"),
]

opened("made", os.O_WRONLY | os.O_CREAT, put)
for _ in range(int(sys.argv[2])):
    change, name = rand.choice(CHANGES), rand.choice(NAMES)
    try:
        change(name)
        did = f"{change.__code__.co_firstlineno if change.__name__ == '<lambda>' else change.__name__}:{name}"
    except OSError:
        did = ""
    print(os.getpid(), os.getppid(), did, flush=True)
