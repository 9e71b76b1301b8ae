package catalog

// Series in which our exporter reports on what it watches.
const (
	// EngineStalled is the time for which an engine has had requests and made no progress.
	EngineStalled = "booster_engine_stalled_seconds"
	// CollectorSuccess is 1 for each collector whose last poll read everything.
	CollectorSuccess = "booster_collector_success"
)
