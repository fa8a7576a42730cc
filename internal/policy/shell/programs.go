package shell

import "strings"

// globalOptions returns the options before a program's subcommand that take a
// value, and those that do not. Any other is read both ways.
func globalOptions(program string) (valued, flags string) {
	switch program {
	case "git":
		return "-C -c --git-dir --work-tree --namespace --super-prefix --config-env --attr-source",
			"-p -P --paginate --no-pager --bare --no-replace-objects --literal-pathspecs --no-optional-locks"
	case "docker":
		return "-c -H -l --config --context --host --log-level --tlscacert --tlscert --tlskey",
			"-D --debug --tls --tlsverify"
	case "podman":
		return "-c --connection --url --root --runroot --runtime --log-level --storage-driver", "-r --remote"
	case "docker compose", "podman compose", "docker-compose":
		return "-f -p --file --project-name --project-directory --profile --env-file --ansi --progress --parallel",
			"--compatibility --dry-run"
	case "kubectl", "oc":
		return `-n -s -v --namespace --server --context --cluster --kubeconfig --user --token --as --as-group
			--request-timeout --cache-dir`, "--insecure-skip-tls-verify"
	case "helm":
		return "-n --namespace --kube-context --kubeconfig --kube-apiserver --kube-token --registry-config", "--debug"
	case "systemctl":
		return "-H -M -t -p -P -s -n -o --host --machine --type --property --signal --lines --output --state --root " +
				"--job-mode",
			"-a -f -l -q --all --force --full --quiet --user --system --global --now --no-pager --no-block " +
				"--no-legend --failed"
	case "npm":
		return "-C -w --prefix --workspace --registry --loglevel --userconfig --cache",
			"-g -s -y --global --silent --yes"
	case "apt", "apt-get", "apt-cache":
		return "-o -c -t -a --option --config-file --target-release",
			"-y -q -qq -s -f --yes --quiet --no-install-recommends"
	case "dnf", "yum":
		return "-c -d -e -x --config --installroot --enablerepo --disablerepo --releasever --setopt",
			"-y -q -v --assumeyes"
	case "aws":
		return "--profile --region --output --endpoint-url --query", "--debug --no-cli-pager --no-paginate"
	case "ip":
		return "-n -netns -f -family", "-4 -6 -s -d -o -j -br -c"
	case "go":
		return "-C", ""
	}
	return "", ""
}

func hasSubcommands(program string) bool {
	return listed(`git gh glab hg svn docker docker-compose podman nerdctl crictl kubectl oc helm kustomize `+
		`minikube kind
		systemctl service loginctl timedatectl hostnamectl networkctl resolvectl machinectl launchctl supervisorctl pm2
		npm pnpm yarn bun deno pip pip3 pipx uv poetry conda cargo rustup go gem bundle composer mvn gradle dotnet make
		apt apt-get apt-cache apt-mark dnf yum zypper apk snap flatpak brew aws gcloud az terraform tofu pulumi vault
		consul nomad ip nmcli nft ufw zfs zpool btrfs virsh lxc incus openssl certbot restic borg rclone ollama tmux
		redis-cli valkey-cli etcdctl rabbitmqctl ambit opencode`, program)
}

// hasSubSubcommands reports whether a third word is needed to say what the command does.
func hasSubSubcommands(program, subcommand string) bool {
	switch program {
	case "aws", "gcloud", "az", "gh", "glab", "ip", "nmcli", "service", "vault", "consul", "nomad", "btrfs":
		return true
	case "npm", "pnpm", "yarn", "bun":
		return listed("run run-script exec x dlx config", subcommand)
	case "docker", "podman", "nerdctl":
		return listed(`compose container image network volume system builder buildx context service stack swarm
			config manifest node plugin pod secret`, subcommand)
	case "lxc", "incus":
		return listed("cluster config file image network profile project remote snapshot storage", subcommand)
	case "etcdctl":
		return listed("alarm auth lease member role snapshot user", subcommand)
	case "git":
		return listed("config remote stash submodule worktree bisect notes reflog", subcommand)
	case "kubectl", "oc":
		return listed("config rollout auth", subcommand)
	case "uv", "poetry", "bundle", "conda", "pipx":
		return listed("run exec pip tool", subcommand)
	case "go":
		return listed("mod tool run", subcommand)
	case "deno":
		return listed("run task", subcommand)
	case "redis-cli", "valkey-cli":
		return listed("acl client cluster config debug function module script slowlog", strings.ToLower(subcommand))
	case "helm":
		return listed("repo plugin", subcommand)
	case "terraform", "tofu":
		return listed("state workspace", subcommand)
	}
	return false
}

// runsCommand reports whether the last of a program's leading words is followed by any command at all.
func runsCommand(program, word string) bool {
	if listed("docker docker-compose podman nerdctl crictl kubectl oc lxc incus", program) {
		return listed("run exec debug", word)
	}
	return listed("eval exec foreach run", word) || isShell(word) || isInterpreter(word)
}

// isInterpreter reports whether the program's first argument is a script, or an option that may give one.
func isInterpreter(program string) bool {
	return listed(
		"python pypy node nodejs perl ruby php lua luajit tclsh Rscript java fish csh tcsh pwsh npx bunx uvx source",
		strings.TrimRight(program, "0123456789.")) || program == "."
}

// runsArguments reports whether any of a program's arguments may be code, or change what later commands do.
func runsArguments(program string) bool {
	return listed(`eval trap alias export declare typeset local readonly let hash enable awk gawk mawk nawk ssh script
		setpriv run0 sudoedit screen at batch expect gdb psql mysql mariadb sqlite3 mongo mongosh `+
		`clickhouse-client cqlsh
		influx nc ncat netcat socat telnet ftp sftp`, program)
}

// takesOperands reports a program that does one kind of thing, to whichever files, hosts or processes it is given.
func takesOperands(program string) bool {
	return listed(`basename bzip2 cat cd chgrp chmod chown cmp column cp curl cut date df diff dig dirname du echo egrep
		fgrep file free grep gunzip gzip head host id install journalctl jq kill killall less ln ls lsof md5sum mkdir
		mktemp mv nl nslookup pgrep ping pkill printf ps pwd readlink realpath rg rm rmdir sed seq sha1sum sha256sum
		sleep sort ss stat tac tail tee test touch tr tree truncate uname uniq unzip uptime wc wget which xz zcat zgrep
		zip zstd black cc clang eslint g++ gcc gofmt javac jest mypy prettier pytest rustc shellcheck tsc vitest`,
		program)
}
