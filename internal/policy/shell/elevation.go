package shell

import (
	"path"
	"slices"
	"strings"
)

// An Elevation is a call of sudo, su or runuser, taken apart so that ambit can put its supervisor before the command.
type Elevation struct {
	Program string
	// Options are those that keep their meaning when another command is run. Prompting are those of them that say how
	// to ask for a password.
	Options, Prompting []string
	User, Group        string // empty for the default

	Assigns []string
	// Argv is the command. With Shell it is only the arguments, and the program is ShellProgram or else the usual one.
	Argv         []string
	Shell        bool
	ShellProgram string
	Login        bool
	Background   bool
	// Inert says that it runs no command, as with sudo -l, -v and -k.
	Inert bool
}

// ReadElevation reads a command's words. It reports false for any other program, and for options that are not
// understood or that would not work with a stand-in for the command, such as sudo's -e and -R.
func ReadElevation(words []string) (e Elevation, ok bool) {
	if len(words) == 0 || !listed("sudo su runuser", baseName(words[0])) {
		return e, false
	}
	e.Program = baseName(words[0])
	args := make([]arg, len(words)-1)
	for i, word := range words[1:] {
		args[i] = literal(word)
	}
	spec := contextWrapper(e.Program)
	inv := spec.read(args)
	if e.Program == "sudo" {
		ok = e.readSudo(spec.grammar, inv)
		// After "--", sudo takes a word such as ./a=b for the command.
		for i, word := range words[1:] {
			ok = ok && (words[i] != "--" || !slices.Contains(e.Assigns, word))
		}
	} else {
		ok = e.readSu(spec.grammar, inv)
	}
	return e, ok
}

func (e *Elevation) readSudo(g grammar, inv invocation) bool {
	isAssign := func(word string) bool { return strings.Index(word, "=") > 0 && word[0] != '/' }
	for len(inv.operands) > 0 && isAssign(inv.operands[0].text) {
		e.Assigns = append(e.Assigns, inv.shift().text)
		more := g.read(inv.operands)
		inv = invocation{append(inv.options, more.options...), more.operands, inv.unsure || more.unsure}
	}
	e.Argv = texts(inv.operands)
	for _, o := range inv.options {
		switch {
		case listed("e edit R chroot r role t type h host a auth-type c login-class", o.name):
			return false
		case listed("l list v validate K remove-timestamp V version help", o.name):
			e.Inert = true
		case listed("b background", o.name):
			e.Background = true
		case listed("s shell", o.name):
			e.Shell = true
		case listed("i login", o.name):
			e.Shell, e.Login = true, true
			e.Options = append(e.Options, "-H")
		case listed("n non-interactive S stdin A askpass B bell p prompt", o.name):
			e.Prompting = append(e.Prompting, g.spell(o)...)
			fallthrough
		default:
			e.Options = append(e.Options, g.spell(o)...)
		}
	}
	user, _ := inv.last("u user")
	group, _ := inv.last("g group")
	e.User, e.Group = user.text, group.text
	if len(e.Argv) == 0 && !e.Shell && !e.Inert {
		e.Inert = inv.has("k reset-timestamp") // Otherwise sudoers' shell_noargs would start a shell.
		return e.Inert && !inv.unsure
	}
	if e.Shell && len(e.Argv) > 0 {
		e.Argv = []string{"-c", sudoScript(e.Argv)}
	}
	return !inv.unsure
}

// sudoScript joins words for a shell as sudo does. It escapes all that is special but the dollar sign.
func sudoScript(words []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-$"
	var script []byte
	for _, word := range words {
		for _, c := range []byte(word) {
			if strings.IndexByte(plain, c) < 0 {
				script = append(script, '\\')
			}
			script = append(script, c)
		}
		script = append(script, ' ')
	}
	return string(script[:len(script)-1])
}

func (e *Elevation) readSu(g grammar, inv invocation) bool {
	e.Shell = !inv.has("u user")
	for _, o := range inv.options {
		switch {
		case listed("help version", o.name):
			e.Inert = true
		case listed("f fast", o.name):
			return false
		case listed("c command session-command", o.name):
			e.Argv = []string{"-c", o.value.text}
		case listed("s shell", o.name):
			e.ShellProgram = o.value.text
		case listed("- l login", o.name):
			e.Login = true
			e.Options = append(e.Options, "-l")
		default:
			e.Options = append(e.Options, g.spell(o)...)
		}
	}
	if e.Shell {
		e.User = inv.shift().text
	}
	e.Argv = append(e.Argv, texts(inv.operands)...)
	return !inv.unsure && !strings.HasPrefix(e.User, "-") &&
		(e.Shell || len(e.Argv) > 0 && !inv.has("c command session-command s shell"))
}

// spell writes an option so that it means the same wherever it stands.
func (g grammar) spell(o option) []string {
	name := "-" + o.name
	if len(o.name) > 1 {
		name = "-" + name
	}
	switch {
	case listed(g.valued, o.name):
		return []string{name, o.value.text}
	case o.value.text != "":
		return []string{name + "=" + o.value.text}
	}
	return []string{name}
}

// SystemProgram returns the name and arguments of the command, if it is one of the system's programs and no variable
// could make it do something else.
func (e Elevation) SystemProgram() (name string, args []string) {
	harmless := func(word string) bool {
		variable, _, isAssign := strings.Cut(word, "=")
		return isAssign && listed("DEBIAN_FRONTEND NEEDRESTART_MODE LANG LC_ALL", variable)
	}
	words := e.Argv
	if len(words) > 1 && words[0] == "env" {
		for words = words[1:]; len(words) > 1 && harmless(words[0]); {
			words = words[1:]
		}
	}
	if e.Shell || e.Inert || len(words) == 0 ||
		slices.ContainsFunc(e.Assigns, func(word string) bool { return !harmless(word) }) {
		return "", nil
	}
	dir, name := path.Split(words[0])
	if dir != "" && !listed("/usr/bin/ /usr/sbin/ /bin/ /sbin/", dir) {
		return "", nil
	}
	return name, words[1:]
}

// OnlyNamesUser reports a call that runs nothing, or only a program that says who it runs as. No rule could tell such a
// call inside the sandbox from the same one outside.
func (e Elevation) OnlyNamesUser() bool {
	name, _ := e.SystemProgram()
	return e.Inert || e.Program == "sudo" && listed("id whoami groups true", name)
}

// NeedsHost reports a command that cannot do its work inside the sandbox.
func (e Elevation) NeedsHost() bool {
	if e.Shell || e.Inert || len(e.Argv) == 0 {
		return false
	}
	name, args := baseName(e.Argv[0]), e.Argv[1:]
	shows := func(verbs string) bool {
		return !slices.ContainsFunc(args, func(word string) bool { return listed(verbs, word) })
	}
	switch name {
	case "mount", "swapon", "hostname":
		return len(args) > 0
	case "ip":
		return !shows("add del delete set change replace flush append exec")
	case "date":
		return !shows("-s --set")
	case "sysctl":
		return !shows("-w -p --system --load") || strings.Contains(strings.Join(args, " "), "=")
	case "ss", "netstat":
		return strings.ContainsAny(strings.Join(slices.DeleteFunc(slices.Clone(args), func(word string) bool {
			return !isOption(word)
		}), ""), "pK")
	}
	return NeedsHost(name)
}

// NeedsHost reports a program whose job is what the sandbox withholds from root too: mounts, modules, raw disks, the
// network's settings, namespaces, and other processes' insides.
func NeedsHost(program string) bool {
	return strings.HasPrefix(program, "mkfs") || strings.HasPrefix(program, "fsck") ||
		listed(`mount umount swapon swapoff losetup fstrim modprobe insmod rmmod chroot nsenter unshare systemd-run
		iptables ip6tables iptables-save ip6tables-save iptables-restore ip6tables-restore nft ufw tc ethtool
		ifup ifdown netplan wg wg-quick tcpdump lsof fuser strace perf bpftrace iotop chattr setcap hwclock
		reboot shutdown poweroff
		fdisk sfdisk gdisk parted partprobe growpart blkid wipefs mkswap resize2fs e2fsck tune2fs xfs_growfs smartctl
		cryptsetup mdadm dmsetup lvm pvs vgs lvs pvcreate pvresize vgcreate vgextend lvcreate lvextend lvresize lvremove
		zfs zpool btrfs dmidecode grub-install update-grub update-initramfs`, program)
}

// Elevator returns the outermost command, such as a sudo, beneath which c runs.
func (c Command) Elevator() (outer Command, ok bool) {
	return Command{Words: c.elevator}, c.elevator != nil
}
