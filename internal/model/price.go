package model

// A Price is in US dollars for a million tokens. A rate that is nil is not known.
type Price struct {
	Input, Output, CacheRead, CacheWrite *float64
	Long                                 *Price // for a prompt of more than 200,000 tokens
}

// Of returns what u costs. It is not known if the counts are estimates, or one of them has no rate.
func (p Price) Of(u Usage) (dollars float64, known bool) {
	if p.Long != nil && u.Input+u.CacheRead+u.CacheWrite > 200_000 {
		p = *p.Long
	}
	if u.Estimated {
		return 0, false
	}
	for _, item := range []struct {
		tokens int
		rate   *float64
	}{
		{u.Input, p.Input},
		{u.Output + u.Reasoning, p.Output},
		{u.CacheRead, p.CacheRead},
		{u.CacheWrite, p.CacheWrite},
	} {
		switch {
		case item.tokens <= 0:
		case item.rate == nil:
			return 0, false
		default:
			dollars += float64(item.tokens) * *item.rate
		}
	}
	return dollars / 1e6, true
}
