package paint

import "strings"

// A syntax is as much of a language as highlighting needs.
type syntax struct {
	comments   []string // marks that comment out the rest of a line
	regions    []region // longest start first
	keywords   []string
	assign     string // what follows a key
	anyCase    bool   // keywords are case-insensitive
	bareWords  bool   // words may be paths or options, and a comment needs a space before it
	prose      bool   // a quote inside a word is an apostrophe
	variables  bool   // $name
	heredocs   bool   // <<WORD
	sections   bool   // [name]
	directives bool   // a line's first word is a key
	diff       bool
}

// A region is a string or a block comment.
type region struct {
	start, end         string
	style              Style
	escapes, multiline bool
}

func syntaxOf(language string) *syntax {
	var (
		double  = region{`"`, `"`, stringStyle, true, false}
		single  = region{`'`, `'`, stringStyle, true, false}
		block   = region{"/*", "*/", commentStyle, false, true}
		long    = func(mark string, escapes bool) region { return region{mark, mark, stringStyle, escapes, true} }
		hash    = []string{"#"}
		slashes = []string{"//"}
	)
	switch language {
	case "sh", "bash", "shell", "zsh", "ksh":
		return &syntax{
			comments: hash, regions: []region{long(`"`, true), {"$'", "'", stringStyle, true, true}, long("'", false)},
			bareWords: true, variables: true, heredocs: true, assign: "=",
			keywords: strings.Fields(`
				if then elif else fi for while until do done case esac in function return exit export local readonly
				set unset trap source eval exec sudo`),
		}
	case "go", "golang":
		return &syntax{comments: slashes, regions: []region{block, double, single, long("`", false)},
			keywords: strings.Fields(`
				break case chan const continue default defer else fallthrough for func go goto if import interface map
				package range return select struct switch type var nil true false iota`)}
	case "python", "py", "python3":
		return &syntax{comments: hash, regions: []region{long(`"""`, true), long("'''", true), double, single},
			keywords: strings.Fields(`
				and as assert async await break class continue def del elif else except finally for from global if
				import in is lambda nonlocal not or pass raise return try while with yield None True False`)}
	case "js", "javascript", "jsx", "mjs", "ts", "typescript", "tsx":
		return &syntax{comments: slashes, regions: []region{block, double, single, long("`", true)},
			keywords: strings.Fields(`
				as async await break case catch class const continue default delete do else enum export extends
				finally for from function if implements import in instanceof interface let new of return static switch
				this throw try type typeof var void while yield null undefined true false`)}
	case "rust", "rs":
		return &syntax{
			comments: slashes, regions: []region{block, {`r#"`, `"#`, stringStyle, false, true}, long(`"`, true)},
			keywords: strings.Fields(`
				as async await break const continue crate dyn else enum extern fn for if impl in let loop match mod
				move mut pub ref return self Self static struct super trait type unsafe use where while true false`),
		}
	case "c", "h", "cpp", "c++", "cc":
		return &syntax{comments: slashes, regions: []region{block, double, single},
			keywords: strings.Fields(`
				auto bool break case char class const continue default define do double else endif enum extern float
				for goto if ifdef ifndef include inline int long namespace return short signed sizeof static struct
				switch template typedef union unsigned void volatile while NULL true false`)}
	case "sql", "psql", "postgresql", "mysql", "sqlite":
		return &syntax{comments: []string{"--"}, regions: []region{block, long("'", false), double}, anyCase: true,
			keywords: strings.Fields(`
				add all alter analyze and as asc begin between by case column commit create default delete desc
				distinct drop else end exists explain false from grant group having if in index inner insert into is
				join key left like limit not null offset on or order outer primary references returning revoke right
				rollback select set table then true truncate union unique update using vacuum values view when where
				with`)}
	case "json", "jsonc", "json5", "jsonl":
		return &syntax{
			comments: slashes,
			regions:  []region{block, double},
			assign:   ":",
			keywords: strings.Fields("true false null"),
		}
	case "yaml", "yml":
		return &syntax{comments: hash, regions: []region{double, {"'", "'", stringStyle, false, false}}, assign: ":",
			bareWords: true, prose: true, variables: true, keywords: strings.Fields("true false null")}
	case "toml", "ini", "systemd", "service", "conf", "cfg", "env", "dotenv", "properties":
		return &syntax{
			comments:  []string{"#", ";"},
			regions:   []region{long(`"""`, true), long("'''", false), double, single},
			assign:    "=",
			bareWords: true,
			prose:     true,
			variables: true,
			sections:  true,
			keywords:  strings.Fields("true false"),
		}
	case "nginx", "apache", "sshd_config", "ssh_config":
		return &syntax{comments: hash, regions: []region{double, single},
			bareWords: true, prose: true, variables: true, directives: true, keywords: strings.Fields("on off")}
	case "dockerfile", "docker", "containerfile":
		return &syntax{
			comments: hash, regions: []region{double, single}, bareWords: true, variables: true, heredocs: true,
			keywords: strings.Fields(`
				ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL ONBUILD RUN SHELL STOPSIGNAL USER
				VOLUME WORKDIR`),
		}
	case "diff", "patch":
		return &syntax{diff: true}
	}
	return nil
}
