package catalog

// The hit rates that vLLM writes to its log. Each is a moving figure over recent lookups, in which
// a waiting request may count many times, so neither is a share of prompt tokens. No metric has them.
var (
	LoggedHitRate         = &Signal{Name: "logged_hit_rate", Title: "Logged prefix cache hit rate", Kind: Level, Unit: Ratio}
	LoggedExternalHitRate = &Signal{Name: "logged_external_hit_rate", Title: "Logged external cache hit rate", Kind: Level, Unit: Ratio}
)
