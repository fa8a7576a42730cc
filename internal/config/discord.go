package config

import (
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"ambit/internal/text/hint"
)

// Discord says where the bridge listens, and to whom. Ids are decimal digits.
type Discord struct {
	Channels  map[string]string // the absolute folder of each channel
	Users     []string
	Roles     []string
	Approvers []string // ids of users or roles; none means Users and Roles
	Quorum    int      // different approvers for a guarded request; 0 means 1
	APIURL    string   // "" means Discord's own
}

type discordFields struct {
	Channels  channelFolders `key:"channels"`
	Users     discordIDs     `key:"users"`
	Roles     discordIDs     `key:"roles"`
	Approvers discordIDs     `key:"approvers"`
	Quorum    int            `key:"quorum"`
	APIURL    apiURL         `key:"api_url"`
}

// Channels merge across files. A list replaces an earlier file's, so the machine's list wins.
func (c *Discord) read(d *decoder, n *node) {
	if d.origin.tier == projectTier {
		d.notice(n.line, "ambit ignores %s in a project; only the user's or the machine's config can set it", d.where())
		return
	}
	set := discordFields{c.Channels, c.Users, c.Roles, c.Approvers, c.Quorum, apiURL(c.APIURL)}
	d.fields(n, reflect.ValueOf(&set).Elem())
	*c = Discord{set.Channels, set.Users, set.Roles, set.Approvers, set.Quorum, string(set.APIURL)}
}

// ParseDiscordID reads an id as people copy it: bare, as a mention, or as the link to a channel.
func ParseDiscordID(text string) (string, error) {
	form := regexp.MustCompile(
		`^(?:(\d+)|<(?:#|@[!&]?)(\d+)>|https://(?:\w+\.)?discord(?:app)?\.com/channels/\d+/(\d+)(?:/\d*)?)$`)
	if parts := form.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		id := strings.Join(parts[1:], "")
		if _, err := strconv.ParseUint(id, 10, 64); err == nil {
			return id, nil
		}
	}
	return "", hint.With(fmt.Errorf("%s is not a Discord id", quote(text)),
		"An id is a long number, not a name: switch on Developer Mode in Discord, right-click, and choose Copy ID.")
}

func (d *decoder) discordID(text string, line int) string {
	id, err := ParseDiscordID(text)
	if err != nil {
		d.fail(line, "%s: %v. %s", d.where(), err, hint.Of(err))
	}
	return id
}

type discordIDs []string

func (ids *discordIDs) read(d *decoder, n *node) {
	*ids = nil
	seen := map[string]bool{}
	for _, item := range items(n) {
		if id := d.discordID(d.text(item), item.line); !seen[id] {
			seen[id], *ids = true, append(*ids, id)
		}
	}
}

type channelFolders map[string]string

func (c *channelFolders) read(d *decoder, n *node) {
	if !d.is(n, object, `an object such as {"CHANNEL_ID": "/srv/app"}`) {
		return
	}
	if *c == nil {
		*c = channelFolders{}
	}
	for _, child := range n.children {
		id := d.discordID(d.expand(child.key, child.keyLine), child.keyLine)
		d.within(child.key, func() {
			dir := d.text(child)
			if first, rest, _ := strings.Cut(dir, "/"); first == "~" || first == "$HOME" {
				dir = filepath.Join(d.places.Home, rest)
			}
			if child.kind == scalar && !filepath.IsAbs(dir) {
				d.fail(child.line, "%s must be the absolute path of a folder, not %s", d.where(), child)
			}
			(*c)[id] = filepath.Clean(dir)
		})
	}
}

type apiURL string

func (a *apiURL) read(d *decoder, n *node) {
	text := strings.TrimRight(strings.TrimSpace(d.text(n)), "/")
	u, err := url.Parse(text)
	switch {
	case text == "":
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http",
		u.User != nil || u.RawQuery+u.Fragment != "":
		d.fail(n.line, "%s must be an address such as https://discord.com/api/v10", d.where())
	case u.Scheme == "http" && (u.Hostname() == "discord.com" || isPublic(u.Hostname())):
		d.fail(n.line, "%s must start with https://, or the bot's token would cross the internet in the clear",
			d.where())
	}
	*a = apiURL(text)
}

func isPublic(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsGlobalUnicast() && !ip.IsPrivate()
}
