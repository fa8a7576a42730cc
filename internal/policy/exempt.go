package policy

import "ambit/internal/policy/effect"

// neededByPrograms lists the files that any program needs. Catch-alls and look first do not stop their use.
func neededByPrograms(s *Site) Layer {
	const devices = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts/ptmx " +
		"/dev/stdin /dev/stdout /dev/stderr /dev/fd/*"
	return fixedList("what programs need",
		each(effect.Read, Ask, devices+`
			/usr/* /bin/* /sbin/* /lib/* /lib32/* /lib64/* /libx32/* /nix/store/* /snap/* /proc/* /sys/* /etc/* `+
			`/dev/kmsg
			/var/lib/dpkg/* /var/lib/apt/* /var/cache/apt/* /var/lib/rpm/* /var/lib/dnf/* /var/cache/dnf/* `+
			`/var/lib/pacman/*
			/var/lib/sss/mc/* /var/lib/locales/* /var/cache/ldconfig/* /var/cache/fontconfig/* /var/cache/man/*
			/run/utmp /run/mount/* /run/udev/data/* /run/resolvconf/* /run/systemd/resolve/* /run/systemd/userdb/* `+
			`/run/systemd/sessions/*
			/run/systemd/container /run/NetworkManager/resolv.conf /run/log/journal/* /var/lib/systemd/catalog/*
			~/.gitconfig ~/.config/git/* ~/.terminfo/* ~/.config/go/env`),
		beneath(effect.Read, Ask, s.Toolchains...),
		beneath(effect.Read, Ask, s.Binary),
		only(Writing, each(effect.Edit, Ask, devices)),
	)
}

// harmless reports effects that look first lets pass.
func (p *Policy) harmless(r *Request) bool { return p.isNeeded(r) || p.isCache(r) }

func (p *Policy) isNeeded(r *Request) bool {
	if r.Scratch {
		return true
	}
	itself := *r
	itself.Aliases = nil // a link's name in /usr says nothing of where it leads
	_, needed := p.lists(p.needed, &itself)
	return needed
}
