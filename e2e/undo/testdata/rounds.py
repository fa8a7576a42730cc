"""rounds.py USER SUDO FOLDER SEED...: as root, has USER change a tree under ambit with random kills, and checks undo
and redo. SUDO is the words that come before the command."""

import ctypes
import hashlib
import os
import pwd
import random
import signal
import stat
import subprocess
import sys
import time

user, sudo, top = pwd.getpwnam(sys.argv[1]), sys.argv[2].split(), sys.argv[3]
owner = sudo[-1] if "-u" in sudo else "root" if sudo else user.pw_name
ctypes.CDLL(None).prctl(36, 1)  # as a subreaper, it can wait for all that a killed ambit leaves behind

TREE = f"""mkdir -p d/e; echo one > a; echo two > d/a; ln a d/b; echo three > d/e/a; seq 30000 > big; seq 30000 > log
python3 -c 'import os; os.setxattr("d/a", "user.a", b"old")'; chmod 777 d; chmod 666 d/a; chown -R {owner}: ."""


def manifest(tree):
    found, first = {}, {}
    for path in sorted([tree] + [os.path.join(d, n) for d, dirs, files in os.walk(tree) for n in dirs + files]):
        s = os.lstat(path)
        attrs = {k: os.getxattr(path, k, follow_symlinks=False) for k in os.listxattr(path, follow_symlinks=False)}
        content = os.readlink(path) if stat.S_ISLNK(s.st_mode) else ""
        if stat.S_ISREG(s.st_mode):
            with open(path, "rb") as f:
                content = hashlib.sha1(f.read()).hexdigest()
        found[path] = (oct(s.st_mode), s.st_uid, s.st_gid, s.st_mtime_ns, attrs, content, first.setdefault(s.st_ino, path))
    return found


def start(tree, *args):
    env = {"HOME": user.pw_dir, "PATH": os.environ["PATH"], "TMPDIR": top}
    return subprocess.Popen(["ambit", *args], cwd=tree, env=env, user=user.pw_uid, group=user.pw_gid, extra_groups=[],
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process):
    output = process.communicate()[0]
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return output


def reverse(rand, tree, verb, want):
    if rand.random() < 0.5:
        process = start(tree, verb, "--yes")
        process.stdout.readline()
        time.sleep(rand.random() * (0.06 if sudo else 0.012))
        process.kill()
        print("killed", verb)
        finish(process)
        if process.returncode == 0:
            assert manifest(tree) == want, verb
            return
    process = start(tree, verb, "--yes")
    output, got = finish(process), manifest(tree)
    wrong = {p: (got.get(p), want.get(p)) for p in {*got, *want} if got.get(p) != want.get(p)}
    # A kill may have come after the last step.
    assert not wrong and (process.returncode == 0 or "nothing to" in output.lower()), f"{verb}: {wrong}\n{output}"


for seed in sys.argv[4:]:
    rand, tree = random.Random(seed), f"{top}/{seed}"
    victim = ["nobody", "command", "supervisor", "ambit"][int(seed) % 4]
    print("seed", seed, "kills", victim, flush=True)
    os.mkdir(tree)
    subprocess.run(["sh", "-ec", TREE], cwd=tree, check=True)
    before = manifest(tree)
    script = [os.path.join(os.path.dirname(__file__), "changes.py"), seed, "60" if victim == "nobody" else "100000"]
    scratch = ["env", f"TMPDIR={top}/shared"] if "-u" in sudo else []  # Another user gets no temporary folder.
    process = start(tree, "exec", "--", *sudo, *scratch, "python3", "-B", *script)
    lines = []
    if victim != "nobody":
        lines = [process.stdout.readline() for _ in range(rand.randrange(1, 60))]
        assert lines[-1][:1].isdigit(), lines
        command, supervisor = map(int, lines[-1].split()[:2])
        os.kill({"command": command, "supervisor": supervisor, "ambit": process.pid}[victim], signal.SIGKILL)
    output = finish(process)
    print(*(line.split(maxsplit=2)[-1].strip() for line in lines + output.splitlines() if len(line.split()) > 2))
    assert victim != "nobody" or process.returncode == 0, output
    after = manifest(tree)
    assert after != before, output
    for verb, want in ("undo", before), ("redo", after), ("undo", before):
        reverse(rand, tree, verb, want)
