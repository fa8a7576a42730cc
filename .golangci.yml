version: "2"
run:
  tests: true
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocritic
    - lll
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(net|tls)\.(Dial.*|Lookup.*|DefaultResolver)$
          msg: connections go through internal/egress
        - pattern: ^http\.(Get|Head|Post|PostForm|DefaultClient|DefaultTransport|Transport)$
          msg: connections go through internal/egress
        - pattern: ^(os\.Exit|log\.Fatal.*)$
          msg: only main exits
    depguard:
      rules:
        # What each folder may import. A name that ends in $ leaves out the packages beneath it.
        # ui/cli wires everything together, and so has no list.
        text:
          list-mode: lax
          files: ["**/internal/text/**", "!$test"]
          deny: &arrows [{pkg: ambit/internal, desc: docs/architecture.md has no such arrow}]
          allow:
            - ambit/internal/text
        policy:
          list-mode: lax
          files: ["**/internal/policy/**", "!**/internal/policy/suggest/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/policy
            - ambit/internal/host/files/fspath
            - ambit/internal/text
        config:
          list-mode: lax
          files: ["**/internal/config/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/config
            - ambit/internal/policy
            - ambit/internal/host/files
            - ambit/internal/host/sandbox$
            - ambit/internal/model$
            - ambit/internal/record/seal
            - ambit/internal/record/sqlite
            - ambit/internal/text
        egress:
          list-mode: lax
          files: ["**/internal/egress/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/egress
            - ambit/internal/policy/effect
            - ambit/internal/policy/perimeter
            - ambit/internal/record/audit
            - ambit/internal/text
        model:
          list-mode: lax
          files: ["**/internal/model/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/model
            - ambit/internal/agent/transcript
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/host/sandbox/socktable
            - ambit/internal/text
        redact:
          list-mode: lax
          files: ["**/internal/redact/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/redact
            - ambit/internal/config
            - ambit/internal/host/files
            - ambit/internal/mcp
            - ambit/internal/model
            - ambit/internal/text
        mcp:
          list-mode: lax
          files: ["**/internal/mcp/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/mcp
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/host/files
            - ambit/internal/policy
            - ambit/internal/redact$
            - ambit/internal/text
            - ambit/internal/version
        record:
          list-mode: lax
          files: ["**/internal/record/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/record
            - ambit/internal/agent/transcript
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/fleet
            - ambit/internal/host/files
            - ambit/internal/host/sandbox$
            - ambit/internal/host/undo/saved
            - ambit/internal/model
            - ambit/internal/policy/effect
            - ambit/internal/redact
            - ambit/internal/text
        fleet:
          list-mode: lax
          files: ["**/internal/fleet/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/fleet
            - ambit/internal/agent/transcript
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/host/files
            - ambit/internal/policy$
            - ambit/internal/record/
            - ambit/internal/redact$
            - ambit/internal/text
            - ambit/internal/version
        host:
          list-mode: lax
          files: ["**/internal/host/**", "!**/internal/host/link/**", "!**/internal/host/multi/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/host
            - ambit/internal/agent/transcript
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/fleet
            - ambit/internal/mcp
            - ambit/internal/model$
            - ambit/internal/policy
            - ambit/internal/record
            - ambit/internal/redact
            - ambit/internal/text
            - ambit/internal/version
        link:
          list-mode: lax
          files: ["**/internal/host/link/**", "**/internal/host/multi/**", "**/internal/ui/mcpserve/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/host
            - ambit/internal/agent/transcript
            - ambit/internal/config$
            - ambit/internal/egress$
            - ambit/internal/model$
            - ambit/internal/policy
            - ambit/internal/record/audit
            - ambit/internal/record/store
            - ambit/internal/redact$
            - ambit/internal/session/question
            - ambit/internal/text
            - ambit/internal/version
        agent:
          list-mode: lax
          files: ["**/internal/agent/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/agent
            - ambit/internal/host/toolcall
            - ambit/internal/model
            - ambit/internal/policy/effect
            - ambit/internal/redact$
            - ambit/internal/text
        session:
          list-mode: lax
          files: ["**/internal/session/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/session
            - ambit/internal/agent
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/fleet/share
            - ambit/internal/host
            - ambit/internal/mcp
            - ambit/internal/model
            - ambit/internal/policy
            - ambit/internal/record
            - ambit/internal/redact
            - ambit/internal/text
            - ambit/internal/version
        front-ends:
          list-mode: lax
          files: ["**/internal/ui/**", "!**/internal/ui/cli/**", "!**/internal/ui/discord/bridge/**", "!**/internal/ui/mcpserve/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/session
            - ambit/internal/agent
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/host/files
            - ambit/internal/host/sandbox$
            - ambit/internal/model$
            - ambit/internal/record/page
            - ambit/internal/record/sqlite
            - ambit/internal/record/store
            - ambit/internal/text
            - ambit/internal/ui/discord$
            - ambit/internal/ui/tui/
            - ambit/internal/version
        bridge:
          list-mode: lax
          files: ["**/internal/ui/discord/bridge/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/session
            - ambit/internal/agent
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/fleet
            - ambit/internal/host
            - ambit/internal/model
            - ambit/internal/policy$
            - ambit/internal/record
            - ambit/internal/redact
            - ambit/internal/text
            - ambit/internal/ui/discord
        hub:
          list-mode: lax
          files: ["**/internal/hub/**", "!$test"]
          deny: *arrows
          allow:
            - ambit/internal/hub
            - ambit/internal/config
            - ambit/internal/egress
            - ambit/internal/fleet/hubapi
            - ambit/internal/fleet/signed
            - ambit/internal/host/files
            - ambit/internal/host/gate
            - ambit/internal/host/tool$
            - ambit/internal/model
            - ambit/internal/policy
            - ambit/internal/record/
            - ambit/internal/redact$
            - ambit/internal/text
            - ambit/internal/version
        # What some folders must keep away from besides.
        policy-is-pure:
          files: ["**/internal/policy/**", "!**/internal/policy/suggest/**", "!$test"]
          deny:
            - {pkg: os, desc: policy is pure}
            - {pkg: net$, desc: policy is pure}
            - {pkg: net/http, desc: policy is pure}
            - {pkg: syscall, desc: policy is pure}
        tools-know-no-policy:
          files: ["**/internal/host/tool/**", "**/internal/host/sandbox/**", "!$test"]
          deny:
            - {pkg: ambit/internal/policy$, desc: tools describe effects; the gate decides}
            - {pkg: ambit/internal/host/gate, desc: the gate calls tools}
            - {pkg: ambit/internal/config, desc: tools are handed their settings}
            - {pkg: ambit/internal/record/store, desc: tools are handed what they store through}
        agent-is-only-the-loop:
          files: ["**/internal/agent/**", "!$test"]
          deny:
            - {pkg: net, desc: the loop has no HTTP}
            - {pkg: os, desc: the loop has no effects of its own}
            - {pkg: database/sql, desc: the loop has no SQL}
        flags-are-for-the-command-line:
          files: ["**/internal/**", "!**/internal/ui/cli/**", "!**/internal/hub/hubcli/**", "!$test"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: flags belong to the command line}
        hosts-need-no-hub:
          files: ["$all", "!**/internal/hub/**", "!**/cmd/ambit-hub/**", "!$test"]
          deny:
            - {pkg: ambit/internal/hub$, desc: a host knows only internal/fleet/hubapi}
            - {pkg: ambit/internal/hub/, desc: a host knows only internal/fleet/hubapi}
            - {pkg: github.com/jackc, desc: only the hub links a Postgres driver}
        one-way-to-run:
          files: ["**/internal/**", "!**/internal/host/sandbox/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - {pkg: os/exec, desc: commands run through internal/host/sandbox}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^cmd/|^internal/egress/|^internal/testkit/|_test\.go$)
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [ambit]
