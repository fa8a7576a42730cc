package policy

import (
	"slices"
	"strings"

	"ambit/internal/policy/effect"
)

// A cache is where a toolchain keeps what it can fetch or build again. Any command may add files to it.
// The patterns, relative to each folder, name the older files that the toolchain changes in an ordinary build.
type cache struct {
	folders   string
	rewritten string // locks, indexes and counters
	pruned    string // rewritten too, and removed when they are stale
	linked    string // given a second name, in place of a copy
}

func caches() []cache {
	return []cache{
		{folders: "~/.cache/go-build ~/.cache/golangci-lint", rewritten: "trim.txt", pruned: "??/*-a ??/*-d ??/*-d/*"},
		{
			folders: "~/go/pkg/mod",
			rewritten: `cache/lock cache/download/*.lock cache/download/*/@v/list cache/download/*.info
				cache/download/*.ziphash cache/download/sumdb/*`,
			pruned: "cache/download/*.partial cache/download/*.tmp cache/vcs/*",
		},
		{folders: "~/go/pkg/sumdb", rewritten: "*/latest"},
		{folders: "~/.config/go/telemetry", pruned: "local/* upload/*"},
		{folders: "~/.cargo/registry", rewritten: "index/*/.cache/* index/*/config.json"},
		{folders: "~/.cargo/git", pruned: "db/*/*", linked: "db/*/objects/*"},
		{
			folders:   "~/.npm",
			rewritten: "_cacache/index-v5/* _update-notifier-last-checked",
			pruned:    "_logs/*.log",
		},
		{
			folders:   "~/.cache/pip",
			rewritten: "selfcheck/* wheels/*/origin.json",
			pruned:    "http/?/?/?/?/?/* http-v2/?/?/?/?/?/*",
		},
		{
			folders:   "~/.cache/uv",
			rewritten: ".lock *-v*/*.lock *-v*/*.msgpack *-v*/*.rkyv *-v*/*.http *-v*/*.rev",
			linked:    "archive-v*/*",
		},
		{folders: "~/.local/share/pnpm/store", rewritten: "v*/index/* v*/files/*-index.json", linked: "v*/files/*"},
		{folders: "~/.cache/pnpm", rewritten: "metadata*/*.json"},
		{folders: "~/.bun/install/cache", rewritten: "*.npm", linked: "*@*/*"},
		{
			folders:   "~/.m2/repository",
			rewritten: "*/_remote.repositories */resolver-status.properties */maven-metadata-*",
			pruned:    "*.lastUpdated .locks/*",
		},
		{folders: "~/.gradle/caches", rewritten: "*/*.lock */*.bin */gc.properties"},
		{folders: "~/.cache/zig", rewritten: "h/*.txt h/timestamp z/*"},
		{folders: "~/.cache/ccache", rewritten: "?/stats ?/?/stats ?/?/*R ?/?/*M lock/*"},
		{folders: "~/.cache/node-gyp ~/.cache/yarn"},
	}
}

// toolchainCaches are stopped only by a specific rule or a catch-all edit deny.
func toolchainCaches(s *Site) Layer {
	// Cargo makes each of its folders under a temporary name.
	rules := slices.Concat(
		only(Creating, each(effect.Edit, Ask, "~/.cargo/registry?????? ~/.cargo/registry??????/CACHEDIR.TAG")),
		only(Creating, each(effect.Edit, Ask, "~/.cargo/git?????? ~/.cargo/git??????/CACHEDIR.TAG")),
		only(Creating, each(effect.Edit, Ask, "~/.cargo/.package-cache* ~/.cargo/.global-cache*")),
		only(Writing, each(effect.Edit, Ask, "~/.cargo/.package-cache* ~/.cargo/.global-cache*")),
	)
	for _, c := range caches() {
		for _, folder := range c.foldersAt(s) {
			rules = append(rules, slices.Concat(
				within(folder, "*", Creating), within(folder, c.rewritten, Rewriting),
				within(folder, c.pruned, Pruning), within(folder, c.linked, Linking))...)
		}
	}
	return fixedList("toolchain caches", rules)
}

func (c cache) foldersAt(s *Site) []string {
	folders := strings.Fields(c.folders)
	for _, moved := range s.Caches {
		if slices.Contains(folders, moved.Usual) {
			folders = append(folders, moved.Folder)
		}
	}
	return folders
}

// A MovedCache is a toolchain cache that the environment has put in another folder.
type MovedCache struct{ Usual, Folder string }

// MovedCaches lists the caches that these variables move.
func MovedCaches(getenv func(string) string) []MovedCache {
	return []MovedCache{
		{"~/.cache/go-build", getenv("GOCACHE")}, {"~/go/pkg/mod", getenv("GOMODCACHE")},
		{"~/.cache/pip", getenv("PIP_CACHE_DIR")}, {"~/.cache/uv", getenv("UV_CACHE_DIR")},
		{"~/.npm", getenv("npm_config_cache")}, {"~/.cache/ccache", getenv("CCACHE_DIR")},
	}
}

func within(folder, patterns string, c Condition) []Rule {
	var rules []Rule
	for pattern := range strings.FieldsSeq(patterns) {
		rule := builtIn(effect.Edit, folder+"/"+pattern, Ask).when(c)
		rule.Folder = folder
		rules = append(rules, rule)
	}
	return rules
}

// isCache reports a read of a toolchain cache, or a change to one that builds need.
func (p *Policy) isCache(r *Request) bool {
	if !r.Permission.OnPath() {
		return false
	}
	as := Request{Permission: effect.Edit, Resource: r.Resource, Folder: r.Folder, Operation: r.Operation, Made: r.Made}
	if r.Permission != effect.Edit {
		as.Operation = effect.Create // whatever may be created may be read
	}
	if _, cached := p.lists(p.cached, &as); cached {
		return true
	}
	// Making the folders above a cache.
	return r.Folder && r.Permission == effect.Edit && Creating.covers(r) && p.cached.beneath(r.Resource) != nil
}
