# For nfpm. Paths are relative to the folder that packaging/release stages.
name: ambit
description: A terminal agent for servers, held to the policy in your opencode.json
version: ${VERSION}
arch: ${ARCH}
section: admin
license: MIT
maintainer: The ambit authors
rpm:
  buildhost: localhost
depends: [bash]
recommends: [ca-certificates]
contents:
  - {src: ambit/ambit, dst: /usr/bin/ambit}
  - {src: ambit/man/*, dst: /usr/share/man/man1/}
  - {src: ambit/completions/ambit.bash, dst: /usr/share/bash-completion/completions/ambit}
  - {src: ambit/completions/ambit.zsh, dst: /usr/share/zsh/vendor-completions/_ambit, packager: deb}
  - {src: ambit/completions/ambit.zsh, dst: /usr/share/zsh/site-functions/_ambit, packager: rpm}
  - {src: ambit/completions/ambit.fish, dst: /usr/share/fish/vendor_completions.d/ambit.fish}
  - {src: ambit/LICENSE, dst: /usr/share/doc/ambit/copyright}
  - {src: ambit/*.md, dst: /usr/share/doc/ambit/}
  - {src: ambit/docs, dst: /usr/share/doc/ambit/docs, type: tree}
  - {src: packaging/systemd/ambit-diagnose@.service, dst: /usr/lib/systemd/system/ambit-diagnose@.service, file_info: {mode: 0644}}
  - {src: packaging/systemd/ambit-discord@.service, dst: /usr/lib/systemd/system/ambit-discord@.service, file_info: {mode: 0644}}
  - {src: packaging/systemd/ambit-sync@.service, dst: /usr/lib/systemd/system/ambit-sync@.service, file_info: {mode: 0644}}
  - {src: packaging/systemd/ambit-sync@.timer, dst: /usr/lib/systemd/system/ambit-sync@.timer, file_info: {mode: 0644}}
