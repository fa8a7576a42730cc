package sandbox_test

import "testing"

// The writer signals the waiting reader and then opens, at times spread over the supervisor's look at signals.
func TestAWriterThatArrivesWithASignalLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, fullHost(t), allowAll)
	r.write("race.py", `import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: None)
os.mkfifo("p")
reader, rounds = os.getpid(), 300
done, tell = os.pipe()
if os.fork() == 0:
    for i in range(rounds):
        time.sleep(0.002)
        os.kill(reader, signal.SIGUSR1)
        time.sleep(0.0165 + i * 0.00001)
        with open("p", "w") as f:
            f.write("x")
        os.read(done, 1)
    os._exit(0)
signal.alarm(20)
got = ""
for i in range(rounds):
    with open("p") as f:
        got += f.read()
    os.write(tell, b".")
print(len(got))
`)
	r.works("python3 -IS race.py", "300")
}
