package fakediscord

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"ambit/internal/ui/discord"
)

// A draft is a message as the bot sends it. Nil is a field that was left out.
type draft struct {
	Content    *string              `json:"content"`
	Embeds     *[]discord.Embed     `json:"embeds"`
	Components *[]discord.Component `json:"components"`
	Flags      discord.Flags        `json:"flags"`
	Nonce      string               `json:"nonce"`
	Enforce    bool                 `json:"enforce_nonce"`
	Mentions   *struct {
		Parse, Users, Roles []string
	} `json:"allowed_mentions"`
	Reference struct {
		MessageID discord.ID `json:"message_id"`
	} `json:"message_reference"`
}

// A checker keeps the first limit that was broken. The numbers are Discord's, not the client's constants.
type checker struct{ broken *refusal }

func (c *checker) that(holds bool, format string, args ...any) {
	if !holds && c.broken == nil {
		c.broken = invalid(format, args...)
	}
}

func (c *checker) count(what string, n, least, most int) {
	c.that(n >= least && n <= most, "%s: %d, outside %d to %d", what, n, least, most)
}

func (c *checker) length(what, text string, least, most int) int {
	n := len(utf16.Encode([]rune(text)))
	c.count("length of "+what, n, least, most)
	c.that(least == 0 || strings.TrimSpace(text) != "", "%s is blank", what)
	return n
}

func (c *checker) decode(data []byte, into any) {
	err := json.Unmarshal(data, into)
	c.that(err == nil, "body: %v", err)
}

func parseDraft(data []byte) (draft, *refusal) {
	var d draft
	var c checker
	c.decode(data, &d)
	if d.Content != nil {
		c.length("content", *d.Content, 0, 2000)
	}
	if d.Embeds != nil {
		c.embeds(*d.Embeds)
	}
	if d.Components != nil {
		c.rows(*d.Components, false)
	}
	c.length("nonce", d.Nonce, 0, 25)
	c.that(d.Flags&^(4|64|4096) == 0, "flags %d", d.Flags)
	if m := d.Mentions; m != nil {
		c.count("allowed users", len(m.Users), 0, 100)
		c.that(len(m.Users) == 0 || !slices.Contains(m.Parse, "users"), "users are both parsed and listed")
		c.that(len(m.Roles) == 0 || !slices.Contains(m.Parse, "roles"), "roles are both parsed and listed")
	}
	c.that(d.Mentions != nil, "allowed_mentions is left out")
	return d, c.broken
}

func (c *checker) embeds(all []discord.Embed) {
	c.count("embeds", len(all), 0, 10)
	total := 0
	for _, e := range all {
		size := c.length("title", e.Title, 0, 256) + c.length("description", e.Description, 0, 4096) +
			c.length("footer", e.Footer.Text, 0, 2048)
		c.count("fields", len(e.Fields), 0, 25)
		for _, f := range e.Fields {
			size += c.length("field name", f.Name, 1, 256) + c.length("field value", f.Value, 1, 1024)
		}
		c.that(size > 0, "an embed is empty")
		total += size
	}
	c.count("length of embeds", total, 0, 6000)
}

func (c *checker) rows(rows []discord.Component, modal bool) {
	c.count("rows", len(rows), 0, 5)
	seen := map[string]bool{}
	for _, row := range rows {
		c.that(row.Type == discord.ActionRow || modal && row.Type == discord.Label,
			"a component of type %d outside a row", row.Type)
		inside := discord.Flatten([]discord.Component{row})
		c.count("components in a row", len(inside), 1, 5)
		for _, item := range inside {
			c.length("custom_id", item.CustomID, 1, 100)
			c.that(!seen[item.CustomID], "custom_id %q is used twice", item.CustomID)
			c.that(item.Type == discord.Button || len(inside) == 1, "only buttons share a row")
			seen[item.CustomID] = true
			switch {
			case item.Type == discord.Button && !modal:
				c.length("button label", item.Label, 1, 80)
				c.count("button style", int(item.Style), 1, 4)
			case item.Type == discord.Select:
				c.menu(item)
			case item.Type == discord.TextInput && modal:
				c.length("input label", cmp.Or(item.Label, row.Label), 1, 45)
				c.length("input placeholder", item.Placeholder, 0, 100)
				c.length("input value", item.Value, 0, 4000)
				c.count("input style", int(item.Style), 1, 2)
			default:
				c.that(false, "a component of type %d has no place here", item.Type)
			}
		}
	}
}

func (c *checker) menu(menu discord.Component) {
	c.length("placeholder", menu.Placeholder, 0, 150)
	c.count("menu options", len(menu.Options), 1, 25)
	c.count("max_values", max(menu.MaxValues, 1), menu.MinValues, len(menu.Options))
	seen := map[string]bool{}
	for _, o := range menu.Options {
		c.length("option label", o.Label, 1, 100)
		c.length("option value", o.Value, 1, 100)
		c.length("option description", o.Description, 0, 100)
		c.that(!seen[o.Value], "option value %q is used twice", o.Value)
		seen[o.Value] = true
	}
}

func (c *checker) choices(all []discord.Choice) {
	c.count("choices", len(all), 0, 25)
	for _, choice := range all {
		c.length("choice name", choice.Name, 1, 100)
		c.length("choice value", choice.Value, 0, 100)
	}
}

func (c *checker) commands(all []discord.Command) {
	form, seen := regexp.MustCompile(`^[-_\p{Ll}\p{Lo}\p{N}]{1,32}$`), map[string]bool{}
	named := func(scope, name, description string) {
		c.that(form.MatchString(name) && !seen[scope+name], "the name %q is malformed or used twice", name)
		c.length("description of "+name, description, 1, 100)
		seen[scope+name] = true
	}
	c.count("commands", len(all), 0, 100)
	for _, command := range all {
		named("", command.Name, command.Description)
		c.count("options", len(command.Options), 0, 25)
		for i, o := range command.Options {
			named(command.Name+" ", o.Name, o.Description)
			c.count("option type", int(o.Type), 1, 11)
			c.that(!o.Required || i == 0 || command.Options[i-1].Required, "required option %s follows an optional one",
				o.Name)
			c.that(!o.Autocomplete || len(o.Choices) == 0, "option %s has both choices and autocomplete", o.Name)
			c.choices(o.Choices)
		}
	}
}

// mentions lists the users, roles and "everyone" that content names.
func mentions(content string) (users, roles, everyone []string) {
	if !strings.Contains(content, "@") {
		return nil, nil, nil
	}
	for _, m := range regexp.MustCompile(`<@([!&]?)(\d+)>|@everyone|@here`).FindAllStringSubmatch(content, -1) {
		switch {
		case m[2] == "":
			everyone = []string{"everyone"}
		case m[1] == "&":
			roles = append(roles, m[2])
		default:
			users = append(users, m[2])
		}
	}
	return users, roles, everyone
}

func (d draft) pings(content string) []string {
	allowed := func(named []string, kind string, listed []string) []string {
		return slices.DeleteFunc(named, func(id string) bool {
			return !slices.Contains(d.Mentions.Parse, kind) && !slices.Contains(listed, id)
		})
	}
	users, roles, everyone := mentions(content)
	return slices.Concat(allowed(users, "users", d.Mentions.Users), allowed(roles, "roles", d.Mentions.Roles),
		allowed(everyone, "everyone", nil))
}
