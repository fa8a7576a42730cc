package broker

// Features are what this host's kernel lets the sandbox use.
type Features struct {
	Landlock     int  // the ABI, or 0
	Supervise    bool // calls can be stopped, read and answered with a descriptor
	TakeSockets  bool // pidfd_getfd: the broker can copy a command's socket, and need not have it lent
	KillableWait bool // a signal does not restart a call that the broker is making
	AtomicInject bool // a descriptor and the answer go in one step
	SyncWake     bool // the broker and the command hand over the CPU directly
	Trace        bool // ptrace: a signal does not fail a stopped call, and a command dies with its supervisor
	// FreeListing comes from the policy, not from the host. It says that no rule restricts the listing of any folder.
	FreeListing bool
	// Why says what kept Supervise from working.
	Why string
}
