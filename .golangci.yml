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
        policy-is-pure:
          files: ["**/internal/policy/**", "**/internal/policy/shell/**", "**/internal/policy/perimeter/**", "!$test"]
          deny:
            - {pkg: os, desc: policy is pure}
            - {pkg: net$, desc: policy is pure}
            - {pkg: net/http, desc: policy is pure}
            - {pkg: syscall, desc: policy is pure}
            - {pkg: ambit/internal/config, desc: config builds on policy}
        tools-know-no-policy:
          files: ["**/internal/host/tool/**", "**/internal/host/sandbox/**", "!$test"]
          deny:
            - {pkg: ambit/internal/policy, desc: tools describe effects; the gate decides}
            - {pkg: ambit/internal/host/gate, desc: the gate calls tools}
            - {pkg: ambit/internal/config, desc: tools are handed their settings}
            - {pkg: ambit/internal/record/store, desc: tools are handed what they store through}
        agent-is-only-the-loop:
          files: ["**/internal/agent/**", "!$test"]
          deny:
            - {pkg: net, desc: the loop has no HTTP}
            - {pkg: os, desc: the loop has no effects of its own}
            - {pkg: database/sql, desc: the loop has no SQL}
            - {pkg: ambit/internal/session/conversation, desc: app builds on the loop}
        front-ends-are-on-top:
          files: ["**/internal/**", "!**/internal/ui/cli/**", "!**/internal/hub/hubcli/**", "!$test"]
          deny:
            - {pkg: ambit/internal/ui/cli, desc: nothing builds on a front end}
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
