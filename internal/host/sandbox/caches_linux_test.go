package sandbox_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// A build fetches a package from a registry at $URL, whose files its setup has put in $OUT.
type build struct{ program, setup, script string }

func builds() []build {
	return []build{{
		program: "go",
		setup: `mkdir -p $OUT/example.com/lib/@v example.com/lib@v1.0.0; v=$OUT/example.com/lib/@v
			echo 'module example.com/lib' | tee $v/v1.0.0.mod >example.com/lib@v1.0.0/go.mod
			echo 'package lib' >example.com/lib@v1.0.0/lib.go; echo '{"Version":"v1.0.0"}' >$v/v1.0.0.info; ` +
			`echo v1.0.0 >$v/list
			python3 -c "import zipfile, glob; z = zipfile.ZipFile('$v/v1.0.0.zip', 'w'); ` +
			`[z.write(f) for f in glob.glob('example.com/*/*')]"
			rm -r example.com; echo 'package m; import _ "example.com/lib"' >m.go`,
		script: `export GOPROXY=$URL GONOSUMDB=* GOTOOLCHAIN=local GOFLAGS=; rm -f go.mod go.sum
			go mod init m; go mod tidy; go build; go build -a; echo "// $RANDOM" >>m.go; go build`,
	}, {
		program: "npm",
		setup: `mkdir package; echo '{"name":"lib","version":"1.0.0"}' >package/package.json; ` +
			`tar czf $OUT/lib.tgz package
			echo '{"name":"lib","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
				{"name":"lib","version":"1.0.0","dist":{"tarball":"'$URL'/lib.tgz"}}}}' >$OUT/lib`,
		script: `rm -rf node_modules package-lock.json; echo {} >package.json
			npm install --registry $URL --no-audit --prefer-online --logs-max 1 lib; test -e node_modules/lib`,
	}, {
		program: "pip",
		setup: `d=lib-1.dist-info; mkdir $d; printf 'Metadata-Version: 2.1\nName: lib\nVersion: 1\n' >$d/METADATA
			printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >$d/WHEEL; : >$d/RECORD; mkdir $OUT/lib
			python3 -m zipfile -c $OUT/lib/lib-1-py3-none-any.whl $d; rm -r $d
			echo '<a href="lib-1-py3-none-any.whl">lib</a>' >$OUT/lib/index.html`,
		script: `rm -rf site; PIP_CONFIG_FILE=/dev/null pip install -i $URL --trusted-host ${URL#*//} -t site lib
			ls ~/.cache/pip/http*`,
	}, {
		program: "cargo",
		setup: `mkdir -p lib-1.0.0/src src .cargo $OUT/3/l; : >lib-1.0.0/src/lib.rs; : >src/lib.rs
			printf '[package]\nname="lib"\nversion="1.0.0"\n' >lib-1.0.0/Cargo.toml; ` +
			`tar czf $OUT/lib.crate lib-1.0.0; rm -r lib-*
			echo '{"dl":"'$URL'/{crate}.crate"}' >$OUT/config.json; sum=$(sha256sum <$OUT/lib.crate | cut -c-64)
			echo '{"name":"lib","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' >$OUT/3/l/lib
			printf '[registries.own]\nindex="sparse+%s/"\n' $URL >.cargo/config.toml
			git init -q $OUT/dep; mkdir $OUT/dep/src; : >$OUT/dep/src/lib.rs
			printf '[package]\nname="dep"\nversion="1.0.0"\n' >$OUT/dep/Cargo.toml; git -C $OUT/dep add .
			printf '[package]\nname="m"\nversion="1.0.0"\n` +
			`[dependencies]\nlib={version="1",registry="own"}\n' >Cargo.toml
			git -C $OUT/dep commit -qm a; echo 'dep={git="file://'$OUT'/dep"}' >>Cargo.toml`,
		script: `rm -rf Cargo.lock target; git -C $OUT/dep commit -q --allow-empty -m more; cargo build`,
	}}
}

func TestBuildsNeedOnlyWhatIsExemptInTheirCaches(t *testing.T) {
	if testing.Short() {
		t.Skip("toolchains are slow")
	}
	home := got(os.UserHomeDir())
	for _, b := range builds() {
		t.Run(b.program, func(t *testing.T) {
			t.Parallel()
			testkit.Need(t, b.program)
			testkit.Need(t, "python3")
			r := newRig(t, supervisedHost(t), "")
			files := http.FileServer(http.Dir(r.base + "/outside"))
			registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				// Each answer differs from the last, so that the client has to renew its copy.
				request.Header.Del("If-Modified-Since")
				w.Header().Set("ETag", fmt.Sprintf(`"%p"`, request))
				files.ServeHTTP(w, request)
			}))
			defer registry.Close()
			// The toolchain itself may be installed in the real home folder.
			r.rules = onlyExemptions + "; network|*|allow; external_directory|" + home + "/*|allow" +
				"; external_directory|/opt/*|allow; external_directory|" + r.base + "/outside/*|allow; read|*|allow"
			r.env = []string{
				"URL=" + registry.URL, "PATH=" + os.Getenv("PATH"),
				"RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), home+"/.rustup"),
			}
			r.prepare(b.setup)
			for _, cache := range []string{"cold", "warm", "a week old"} {
				if cache == "a week old" {
					r.prepare(`cd; find . -path ./project -prune -o -exec touch -hd '8 days ago' {} +
						if [ -d .cache/go-build ]; then echo 1 >.cache/go-build/trim.txt; fi`)
				}
				if o := r.run(b.script); o.code != 0 || o.stopped != "" {
					t.Errorf("with a cache that is %s: %s", cache, strings.TrimSpace(o.String()))
				}
			}
		})
	}
}
