package shell

// A wrapper is a program that runs the command in its arguments. Its string
// fields name options, as in a grammar; "*" stands for always.
type wrapper struct {
	grammar
	skip    int  // operands before the command
	assigns bool // NAME=value may come before the command
	builtin bool // the command runs in the current shell

	inert      string // no command is run
	chdir      string // the value is the command's folder
	unknownDir string // the command's folder cannot be told
	reroot     string // nor can its root
	newHome    string // nor its home
	shell      string // without a command, a shell reads standard input
}

const elevators = "sudo doas su runuser pkexec"

// Elevates reports whether the program with this base name runs a command as another user.
func Elevates(program string) bool { return listed(elevators, program) }

func isShell(program string) bool { return listed("sh bash rbash dash ash zsh ksh mksh", program) }

func lookupWrapper(program string) (wrapper, bool) {
	for _, table := range []func(string) *wrapper{plainWrapper, contextWrapper, toolWrapper} {
		if w := table(program); w != nil {
			return *w, true
		}
	}
	return wrapper{}, false
}

// plainWrapper knows the wrappers that change little but how a command is scheduled.
func plainWrapper(program string) *wrapper {
	switch program {
	case "command":
		return &wrapper{grammar: grammar{flags: "p v V"}, inert: "v V", builtin: true}
	case "builtin":
		return &wrapper{builtin: true}
	case "--": // as the parser leaves it in "time -- command"
		return &wrapper{builtin: true, assigns: true}
	case "exec":
		return &wrapper{grammar: grammar{flags: "c l", valued: "a"}, newHome: "c"}
	case "nohup":
		return &wrapper{}
	case "busybox", "toybox":
		return &wrapper{grammar: grammar{flags: "list list-full install"}, inert: "list list-full install"}
	case "env":
		return &wrapper{grammar: grammar{
			flags:    "- i 0 v ignore-environment null debug list-signal-handling",
			valued:   "u C S a P unset chdir split-string argv0",
			optional: "block-signal default-signal ignore-signal",
		}, assigns: true, chdir: "C chdir", newHome: "- i u ignore-environment unset"}
	case "timeout":
		return &wrapper{
			grammar: grammar{flags: "v f p verbose foreground preserve-status", valued: "k s kill-after signal"},
			skip:    1,
		}
	case "nice":
		return &wrapper{grammar: grammar{flags: "0 1 2 3 4 5 6 7 8 9", valued: "n adjustment"}}
	case "ionice":
		return &wrapper{
			grammar: grammar{flags: "t ignore", valued: "c n p P u class classdata pid pgid uid"},
			inert:   "p P u pid pgid uid",
		}
	case "setsid":
		return &wrapper{grammar: grammar{flags: "c f w ctty fork wait"}}
	case "stdbuf":
		return &wrapper{grammar: grammar{valued: "i o e input output error"}}
	case "time":
		return &wrapper{
			grammar: grammar{flags: "a p q v l append portability quiet verbose", valued: "f o format output"},
		}
	case "flock":
		return &wrapper{grammar: grammar{
			flags:  "s x e u n o F shared exclusive unlock nonblock nonblocking nb close no-fork verbose fcntl",
			valued: "w E wait timeout conflict-exit-code",
		}, skip: 1}
	case "taskset":
		return &wrapper{grammar: grammar{flags: "a c p all-tasks cpu-list pid"}, skip: 1, inert: "p pid"}
	case "chrt":
		return &wrapper{grammar: grammar{
			flags: "a b d e f i o r R m p v all-tasks batch deadline ext fifo idle other rr reset-on-fork max pid " +
				"verbose",
			valued: "T P D sched-runtime sched-period sched-deadline",
		}, inert: "m p max pid"}
	}
	return nil
}

// contextWrapper knows the wrappers that change a command's user, root or namespaces.
func contextWrapper(program string) *wrapper {
	switch program {
	case "sudo":
		return &wrapper{grammar: grammar{
			flags: `A B b E e H i K k l N n P S s V v askpass bell background edit set-home login remove-timestamp
				reset-timestamp list no-update non-interactive preserve-groups stdin shell validate`,
			valued: `a C c D g p R r T t U u auth-type close-from login-class chdir group host prompt chroot role
				command-timeout type other-user user`,
			optional: "h preserve-env",
		}, assigns: true, inert: "e l K V v edit list remove-timestamp validate",
			chdir: "D chdir", unknownDir: "i login", reroot: "R chroot", shell: "i s login shell"}
	case "doas":
		return &wrapper{grammar: grammar{flags: "L n s", valued: "a C u"}, inert: "L C", shell: "s"}
	case "su", "runuser":
		return &wrapper{grammar: grammar{
			flags:    "- l f m p P T login fast preserve-environment pty no-pty",
			valued:   "c g G s u w command session-command group supp-group shell user whitelist-environment",
			permutes: true,
		}, unknownDir: "- l login"}
	case "pkexec":
		return &wrapper{
			grammar: grammar{flags: "disable-internal-agent keep-cwd", valued: "u user"}, unknownDir: "*", shell: "*",
		}
	case "chroot":
		return &wrapper{
			grammar: grammar{flags: "skip-chdir", valued: "groups userspec"}, skip: 1, reroot: "*", shell: "*",
		}
	case "nsenter":
		return &wrapper{grammar: grammar{
			flags:    "a e c F Z all env join-cgroup no-fork follow-context preserve-credentials keep-caps user-parent",
			valued:   "t S G W N target setuid setgid wdns net-socket",
			optional: "m u i n p C U T r w mount uts ipc net pid cgroup user time root wd",
		}, unknownDir: "w W wd wdns", reroot: "a m r all mount root", newHome: "e env", shell: "*"}
	case "unshare":
		return &wrapper{grammar: grammar{
			flags: "m u i n p U C T f r c fork map-root-user map-current-user map-auto keep-caps",
			valued: `R w S G root wd setuid setgid map-user map-group map-users map-groups propagation setgroups
				monotonic boottime`,
			optional: "mount uts ipc net pid user cgroup time kill-child mount-proc",
		}, chdir: "w wd", reroot: "R root", shell: "*"}
	case "systemd-run":
		return &wrapper{grammar: grammar{
			flags: `r d t P q G S no-ask-password user system scope slice-inherit no-block remain-after-exit wait
				send-sighup same-dir pty pipe quiet collect shell on-timezone-change on-clock-change`,
			valued: `H M u p E host machine unit property description slice service-type uid gid nice working-directory
				setenv path-property socket-property timer-property on-active on-boot on-startup on-unit-active
				on-unit-inactive on-calendar expand-environment`,
		}, unknownDir: "*", newHome: "*", reroot: "H M host machine", shell: "S shell"}
	}
	return nil
}

// toolWrapper knows the wrappers that repeat or trace a command.
func toolWrapper(program string) *wrapper {
	switch program {
	case "watch":
		return &wrapper{grammar: grammar{
			flags:    "b c C e g p r t w x beep color no-color errexit chgexit precise no-rerun no-title no-wrap exec",
			valued:   "n q interval equexit",
			optional: "d differences",
		}}
	case "xargs":
		return &wrapper{grammar: grammar{
			flags:    "0 o p r t x null open-tty interactive no-run-if-empty verbose exit show-limits",
			valued:   "a d E I L n P s arg-file delimiter max-args max-procs max-chars process-slot-var",
			optional: "e i l eof replace max-lines",
		}}
	case "parallel":
		return &wrapper{grammar: grammar{
			flags: `0 k m q r t u v X null keep-order quote no-run-if-empty verbose ungroup group line-buffer lb bar eta
				progress tag pipe xargs dry-run will-cite no-notice shuf`,
			valued: "a C d I j L n N P arg-file colsep delimiter jobs max-args max-procs halt joblog timeout delay " +
				"retries block",
		}}
	case "strace":
		return &wrapper{grammar: grammar{
			flags: `A c C d D f F i k n q r t T v w x y Y z Z follow-forks output-separately summary summary-only
				no-abbrev seccomp-bpf successful-only failed-only`,
			valued:   "a b e E I o O p P s S u U X attach env output trace trace-path signal status string-limit user",
			optional: "quiet decode-fds timestamps",
		}}
	case "ltrace":
		return &wrapper{grammar: grammar{
			flags:  "b c C f i L r S t T demangle no-signals",
			valued: "a A D e F l n o p s u w x align config debug indent library output where",
		}}
	}
	return nil
}
