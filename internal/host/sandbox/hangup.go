package sandbox

// needsHangUp reports whether the processes of an unconfined sudo can be ended only through the terminal that ambit
// gives it. Under use_pty they are on a terminal of sudo's own, which ends with sudo.
func (r *Runner) needsHangUp() bool {
	listing, known, err := r.sudo.recall()
	return !known || err != nil || !listing.UsesOwnTerminal()
}

// keepApart makes the next run start a new shared terminal, if either it or a run on the present one needs that to
// itself. A terminal's end hangs up only one group. The old one ends with its last run. The caller holds the lock.
// sudo then asks for the password again.
func (r *Runner) keepApart(alone bool) {
	if s := r.shared; s != nil && s.runs > 0 && (alone || s.alone) {
		r.shared = nil
	}
}
