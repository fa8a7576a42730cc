package hub

import (
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/gateway"
	"ambit/internal/hub/route"
)

// Routes is everything that the hub answers. The tests try each row with every kind of wrong credential, size and rate.
func (s *Server) Routes() []route.Route {
	const (
		public, host, admin = route.Public, route.Host, route.Admin
		quick, slow, long   = 30 * time.Second, 5 * time.Minute, time.Hour
		form                = 8 << 10
	)
	row := func(
		pattern string, access route.Access, maxBody int64, perSecond float64,
		burst int, timeout time.Duration, handle route.Handler,
	) route.Route {
		return route.Route{
			Pattern: pattern,
			Access:  access,
			MaxBody: maxBody,
			Rate:    route.Rate{PerSecond: perSecond, Burst: burst},
			Timeout: timeout,
			Handle:  handle,
		}
	}
	return []route.Route{
		// route, credential, bytes of body, requests a second, burst, time, handler
		row("GET /healthz", public, 0, 20, 100, quick, s.health),
		row("GET /metrics", public, 0, 1, 20, quick, s.serveMetrics),

		row("POST "+hubapi.PathEnrol, public, form, 20, 200, quick, s.enrol),
		row("GET "+hubapi.PathHost, host, 0, 5, 100, quick, s.host),
		row("GET "+hubapi.PathPolicy, host, 0, 5, 100, quick, s.policy),
		row("GET "+hubapi.PathAuditHead, host, 0, 20, 100, quick, s.auditHead),
		row("POST "+hubapi.PathAudit, host, hubapi.MaxBatch, 20, 100, slow, s.audit),
		row("POST "+hubapi.PathAuditDamage, host, 1<<20, 1, 20, quick, s.auditDamage),

		row("GET /v1/models", host, 0, 1, 20, quick, s.gateway.Models),
		row("POST /v1/chat/completions", host, gateway.MaxRequest, 10, 100, long, s.gateway.Chat),

		row("POST "+hubapi.PathOpenShares, host, 64<<10, 5, 100, quick, s.openShares),
		row("PUT "+hubapi.PathShares+"{id}", host, hubapi.MaxShare, 2, 60, slow, s.putShare),
		row("DELETE "+hubapi.PathShares+"{id}", host, 0, 20, 100, quick, s.withdrawShare),
		row("GET /s/{id}", public, 0, 5, 100, quick, shareViewer()),
		row("GET /s/{id}/data", public, 0, 2, 100, slow, s.shareContent),

		row("GET /style.css", public, 0, 20, 100, quick, s.site.Style),
		row("GET /login", public, 0, 5, 50, quick, s.site.LoginForm),
		row("POST /login", public, form, 0.1, 10, quick, s.site.LogIn),
		row("POST /logout", admin, form, 1, 10, quick, s.site.LogOut),
		row("GET /{$}", admin, 0, 5, 50, quick, s.site.Hosts),
		row("GET /flags", admin, 0, 5, 50, quick, s.site.Flags),
		row("GET /flags/{id}", admin, 0, 5, 50, quick, s.site.Flag),
		row("POST /flags/{id}/clear", admin, form, 5, 50, quick, s.site.ClearFlag),
		row("GET /hosts/{id}/revoke", admin, 0, 5, 50, quick, s.site.ConfirmRevokeHost),
		row("POST /hosts/{id}/revoke", admin, form, 5, 50, quick, s.site.RevokeHost),
		row("GET /shares", admin, 0, 5, 50, quick, s.site.Shares),
		row("GET /shares/{id}/revoke", admin, 0, 5, 50, quick, s.site.ConfirmRevokeShare),
		row("POST /shares/{id}/revoke", admin, form, 5, 50, quick, s.site.RevokeShare),
		row("GET /audit", admin, 0, 5, 50, quick, s.site.Audit),
		row("GET /session", admin, 0, 5, 50, quick, s.site.Session),
		row("GET /records", admin, 0, 5, 50, quick, s.site.Records),
		row("GET /audit.jsonl", admin, 0, 1, 10, long, s.site.Export),
	}
}
