package discord_test

import (
	"encoding/json"
	"testing"

	"ambit/internal/ui/discord"
)

func TestPermissionsFollowDiscordsOrder(t *testing.T) {
	// The guild is 1, the member 2, and its roles 3 and 4. 2048 is Send Messages, and 8 is Administrator.
	const everyone, own = `{"id": "1", "permissions": "2048"}`, `{"id": "3", "permissions": "2048"}`
	allow := func(id string) string { return `{"id": "` + id + `", "allow": "2048", "deny": "0"}` }
	deny := func(id string) string { return `{"id": "` + id + `", "allow": "0", "deny": "2048"}` }
	for name, c := range map[string]struct {
		roles, overwrites string
		may               bool
	}{
		"everybody's role gives it":        {everyone, "", true},
		"its own role gives it":            {own, "", true},
		"only another role has it":         {`{"id": "9", "permissions": "2048"}`, allow("9"), false},
		"a deny for all beats a role":      {own, deny("1"), false},
		"a role's allow beats that":        {own, allow("3") + "," + deny("1"), true},
		"among roles, an allow wins":       {"", allow("3") + "," + deny("4"), true},
		"the member's deny beats a role's": {own, deny("2") + "," + allow("3"), false},
		"an administrator is not bound":    {`{"id": "4", "permissions": "8"}`, deny("2"), true},
	} {
		channel := discord.Channel{GuildID: "1"}
		var roles []discord.Role
		ok(json.Unmarshal([]byte(`{"permission_overwrites": [`+c.overwrites+"]}"), &channel))
		ok(json.Unmarshal([]byte("["+c.roles+"]"), &roles))
		member := discord.Member{User: discord.User{ID: "2"}, Roles: []discord.ID{"3", "4"}}
		if err := channel.PermissionsOf(member, roles).Require(discord.SendMessages); (err == nil) != c.may {
			t.Errorf("%s: %v", name, err)
		}
	}
}
