package link

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"ambit/internal/host/sandbox"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

// InstallPath is where Install puts the binary, beneath the home folder on the host.
const InstallPath = ".local/bin/ambit"

// A MissingError says that a host has no ambit that speaks this protocol.
type MissingError struct {
	Host string
	// Other says that it has another version. If that is at InstallPath, Install replaces it.
	Other    bool
	Platform string // such as "linux/arm64", or "" if the host did not say
}

func (e *MissingError) Error() string {
	if e.Other {
		return "the ambit on " + e.Host + " is too old or too new to work with this one"
	}
	return "ambit is not installed on " + e.Host
}

// CanInstall reports whether this binary runs on the host.
func (e *MissingError) CanInstall() bool { return e.Platform == runtime.GOOS+"/"+runtime.GOARCH }

// missing reads the end of startScript's last line: whether there is another ambit, the system and the processor.
func missing(name, report string) error {
	words := strings.Fields(strings.ToLower(cleanLine(report)))
	e := &MissingError{Host: name, Other: len(words) > 0 && words[0] == "other"}
	build := "ambit " + version.String()
	if len(words) == 3 {
		e.Platform = words[1] + "/" + strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(words[2])
		build += " for " + e.Platform
	}
	return hint.Withf(e, "Install %s there, as /usr/local/bin/ambit or ~/%s.", build, InstallPath)
}

// installScript stores its input under a temporary name, and renames it only once it is whole and has run.
func installScript(sum []byte) string {
	return fmt.Sprintf(`set -e; to="$HOME/%s"; mkdir -p "${to%%/*}"; new=$(mktemp "$to.XXXXXX"); `+
		`clean() { rm -f "$new"; }; trap clean EXIT; trap "exit 1" HUP TERM PIPE; cat >"$new"; `+
		`sum=$({ sha256sum || shasum -a 256; } <"$new" 2>/dev/null); `+
		`[ "${sum%%%% *}" = %x ] || { echo "the copy arrived damaged" >&2; exit 1; }; `+
		`chmod 755 "$new"; "$new" link --speaks %d; sync "$new" 2>/dev/null || :; mv -f "$new" "$to"`,
		InstallPath, sum, Protocol)
}

// Install copies this binary to InstallPath on the host, where later connections find it. Call it when a person has
// agreed to it, after a *MissingError whose CanInstall holds. If it fails, the host is as it was.
func (c *Client) Install(ctx context.Context) error {
	binary, err := sandbox.OpenSelf()
	if err != nil {
		return err
	}
	defer binary.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, binary)
	if err != nil {
		return err
	}
	limit := time.NewTimer(0) // A slow link may take any time, and ssh notices a dead one.
	limit.Stop()
	ssh, loggedIn, err := c.startSSH(ctx, installScript(sum.Sum(nil)), limit)
	if err != nil {
		return &LinkError{Host: c.opts.Host, Err: err}
	}
	defer loggedIn()
	defer ssh.kill()
	defer context.AfterFunc(ctx, ssh.kill)()
	go func() { _, _ = io.Copy(io.Discard, io.LimitReader(ssh.Out, maxNoise)) }()
	_, _ = io.Copy(ssh.In, io.NewSectionReader(binary, 0, size)) // The host checks what has arrived.
	_ = ssh.In.Close()
	if ssh.Wait() != 0 {
		return hint.With(ssh.explain("ambit could not be copied to "+c.opts.Host),
			"Its home folder may be full, or mounted noexec. You can install ambit as /usr/local/bin/ambit there.")
	}
	return nil
}
