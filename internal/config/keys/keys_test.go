package keys_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"ambit/internal/config"
	"ambit/internal/config/keys"
)

func TestKeysSurviveLoginsAtOnce(t *testing.T) {
	const opencode = `{"p0": {"type": "api", "key": "theirs"}, "o": {"type": "oauth"}}`
	data := t.TempDir()
	own, theirs := data+"/auth.json", t.TempDir()+"/auth.json"
	if err := os.WriteFile(theirs, []byte(opencode), 0o600); err != nil {
		t.Fatal(err)
	}
	places := config.Places{Data: data, KeyFiles: []string{own, theirs}}
	var logins sync.WaitGroup
	for i := range 8 {
		logins.Go(func() {
			if err := keys.Save(places, fmt.Sprint("p", i), "mine"); err != nil {
				t.Error(err)
			}
		})
	}
	logins.Wait()
	stored, err := keys.Stored(places)
	if err != nil || len(stored) != 8 || stored["p0"] != (keys.Key{Value: "mine", File: own}) {
		t.Errorf("stored %v (%v)", stored, err)
	}
	if now, err := os.ReadFile(theirs); string(now) != opencode {
		t.Errorf("opencode's file became %s (%v)", now, err)
	}
}
