// Package link puts one host at the other end of an SSH connection.
//
// The model, its keys and the transcript stay with the operator. The host runs `ambit link`, which is [Serve]: it
// opens that machine as any ambit there would, and speaks JSON lines on standard input and output.
//
// # The operator's side
//
// A [Client] is one host for one conversation:
//
//	c, err := link.New(link.Options{
//		Host: "web-1", Dialer: machine.Dialer, Environ: machine.EnvironWithoutSecrets(),
//		Terms: terms, Ask: ask, Notice: notice,
//	})
//	defer c.Close()
//	about, err := c.Describe(ctx, agent.AsGuest()) // the briefing and the tools
//	c.BeginTurn(promptID)
//	result := c.Call(ctx, agent.AsGuest(), call, progress)
//	c.EndTurn()
//
// It connects when it is first needed, and again after the link has dropped. It never sends a request twice, and the
// failure of a call says whether it may have run. Always answers and jobs last as long as one connection. If the host
// has no ambit that speaks this protocol, the error is a [*MissingError], and [Client.Install] may mend that.
//
// A client trusts nothing that a host says. It limits the size and rate of messages, takes the descriptions of tools
// from its own binary, drops the parts of a result that would name something on this machine, and puts the host's
// name on each question, notice and result.
//
// # The host's side
//
// The host decides. [Terms] tell it where its output will go, and it refuses to join if its settings forbid that. If
// it has a perimeter, that also holds for each [Peer].
//
// A host.Guest names the agent, and can only narrow the rules of the host's default agent. The operator has logged in
// to the account, so a typed call, --auto and an answer mean what they would mean at a terminal there.
//
// A [Served] is that side without the protocol, and `ambit mcp serve` uses it too. It redacts all that it returns.
package link
