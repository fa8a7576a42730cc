package keys

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"ambit/internal/config"
	"ambit/internal/text/hint"
)

// Discord is the name under which the bot's token is stored.
const Discord = "discord"

// ErrNoDiscordToken says that no bot token is set or stored.
var ErrNoDiscordToken = errors.New("there is no Discord bot token")

// DiscordToken finds the bot's token: in AMBIT_DISCORD_TOKEN, KIMAKI_BOT_TOKEN or the stored keys, in that order.
func DiscordToken(p config.Places, getenv func(string) string) (string, error) {
	for _, name := range []string{"AMBIT_DISCORD_TOKEN", "KIMAKI_BOT_TOKEN"} {
		if text := getenv(name); strings.TrimSpace(text) != "" {
			return CleanDiscordToken(text, name)
		}
	}
	keys, err := Stored(p)
	if key, ok := keys[Discord]; ok {
		return CleanDiscordToken(key.Value, key.File)
	}
	if err != nil {
		return "", err
	}
	return "", hint.With(ErrNoDiscordToken, "Run `ambit auth login discord`, or set AMBIT_DISCORD_TOKEN.")
}

// CleanDiscordToken drops what gets pasted along with a token. An error names source, and never the token.
func CleanDiscordToken(text, source string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(strings.Trim(text, "\ufeff \t\r\n\"'"), "Bot "))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return "", hint.With(fmt.Errorf("%s does not hold a Discord bot token, which is one word of ASCII", source),
			"Copy it again from Bot at https://discord.com/developers/applications.")
	}
	return token, nil
}
