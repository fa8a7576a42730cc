package policy

import (
	"cmp"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
)

// The fixed lists are written as rules, so that they match as rules do. In
// each, an ask or a deny puts a path on the list and an allow takes it off.

func (s *Site) output() string { return cmp.Or(s.Output, s.Data+"/output") }

// beneath makes rules for each of the paths and all that they hold.
func beneath(permission effect.Permission, action Action, paths ...string) []Rule {
	var rules []Rule
	for _, name := range paths {
		if name != "" {
			rules = append(rules, builtIn(permission, name, action))
		}
		if name != "" && !strings.HasSuffix(name, "*") {
			rules = append(rules, builtIn(permission, name+"/*", action))
		}
	}
	return rules
}

func fixedList(name string, rules ...[]Rule) Layer {
	return Layer{Name: name, Rules: slices.Concat(rules...), Default: true}
}

// closedFiles are never open to the agent.
func closedFiles(s *Site) Layer {
	closed := append([]string{s.Data, s.Output}, s.KeyFiles...)
	slices.Sort(closed)
	closed = slices.Compact(closed)
	return fixedList("ambit's own files",
		beneath(effect.Read, Deny, closed...),
		beneath(effect.Edit, Deny, closed...),
		beneath(effect.Read, Allow, s.output()),
	)
}

const startUpFiles = `
	*/.bashrc */.bash_profile */.bash_login */.bash_logout */.bash_aliases */.profile */.zshrc */.zshenv */.zprofile
	*/.zlogin */.zlogout */.kshrc */.cshrc */.tcshrc */.pam_environment ~/.bashrc.d/* ~/.config/fish/* ` +
	`~/.config/environment.d/*
	/etc/profile /etc/profile.d/* /etc/bash.bashrc /etc/bashrc /etc/bash_completion.d/* /etc/zsh/* /etc/environment
	/usr/bin/sudo /usr/bin/su /usr/sbin/runuser /usr/local/bin/sudo /usr/local/bin/su /usr/local/bin/runuser
	/usr/libexec/sudo/* /usr/lib/sudo/*
	/etc/ld.so.preload /etc/rc.local /etc/update-motd.d/*
	*/.ssh */.ssh/* /etc/ssh/* /etc/pam.d/* /etc/sudoers /etc/sudoers.d/* /etc/sudo.conf /etc/doas.conf
	/etc/crontab /etc/anacrontab /etc/cron.* /var/spool/cron/* /var/spool/at/*
	/etc/systemd/* /etc/init.d/* /run/systemd/* /usr/lib/systemd/* /lib/systemd/* /usr/local/lib/systemd/*
	~/.config/systemd/* ~/.local/share/systemd/* /run/user/*/systemd/*
	/proc/sysrq-trigger /sys/fs/cgroup/* /proc/sys/kernel/core_pattern /proc/sys/kernel/modprobe ` +
	`/proc/sys/fs/binfmt_misc/* /sys/kernel/uevent_helper
	~/.gitconfig ~/.config/git/config /etc/gitconfig`

// guardedFiles are those through which code could run later, outside the sandbox.
func guardedFiles(s *Site) Layer {
	rules := slices.Concat(
		each(effect.Edit, Ask, startUpFiles),
		each(effect.Edit, Ask, "*/opencode.json */opencode.jsonc */ambit.json */ambit.jsonc */.opencode */.opencode/*"),
		each(effect.Edit, Allow, "*/node_modules/*"),
		beneath(effect.Edit, Ask, s.ConfigPaths...),
		beneath(effect.Edit, Ask, s.GitSources...),
		beneath(effect.Edit, Ask, s.Binary),
	)
	for _, dir := range s.GitDirs {
		rules = append(rules, beneath(effect.Edit, Ask, dir+"/hooks")...)
		for _, name := range []string{
			"", "/config", "/config.worktree", "/commondir", "/modules/*/config", "/modules/*/hooks/*",
		} {
			rules = append(rules, builtIn(effect.Edit, dir+name, Ask))
		}
	}
	if len(s.GitDirs) > 0 {
		rules = append(rules, builtIn(effect.Edit, s.Root+"/.git", Ask))
	}
	return fixedList("guarded files", rules)
}

// FixedLists returns the lists that no config changes, for display.
func (p *Policy) FixedLists() []Layer {
	return []Layer{
		closedFiles(p.site), secretFiles(), guardedFiles(p.site), neededByPrograms(p.site), toolchainCaches(p.site),
	}
}
