package catalogue_test

import (
	"testing"

	"ambit/internal/model/catalogue"
)

func TestFind(t *testing.T) {
	models := catalogue.Models("openai")
	if len(models) == 0 {
		t.Fatal("the table has no models of openai")
	}
	for _, want := range models {
		for _, suffix := range []string{"", ":nitro", "-2031-01-02", "-20310102"} {
			got, found := catalogue.Find("openai", want.Name+suffix)
			if !found || got.Window != want.Window || got.Window <= 0 || len(got.APIs) == 0 {
				t.Errorf("%s%s: got %+v, want %+v", want.Name, suffix, got, want)
			}
		}
	}
	for _, name := range []string{"", "gpt", "@responses", models[0].Name + "-newer"} {
		if got, found := catalogue.Find("openai", name); found {
			t.Errorf("%q is taken for %+v", name, got)
		}
	}
}
