package catalog

import "github.com/prometheus/common/model"

// Series of booster-launch. Each has EngineLabel and ModelLabel.
const (
	// LauncherState is 1 for the present value of StateLabel and 0 for the others.
	LauncherState = "booster_launcher_state"
	// LauncherRestarts counts by CauseLabel, and every cause is there from the start.
	LauncherRestarts = "booster_launcher_restarts_total"
	// LauncherStartup is how long the last start that succeeded took.
	LauncherStartup = "booster_launcher_startup_seconds"
	// LauncherProbes counts by ResultLabel. The engine counts each ProbeOK as a request.
	LauncherProbes = "booster_launcher_probes_total"
	// LauncherProbeTokens counts, by KindLabel, the tokens that probes added to the engine's counters.
	LauncherProbeTokens = "booster_launcher_probe_tokens_total"
	// LauncherCacheVerdict is 1 for the value of VerdictLabel that the check of the second
	// cache tier gave, and 0 for the others. It is absent until there has been a check.
	LauncherCacheVerdict = "booster_launcher_cache_verdict"
)

// The labels of the launcher's series.
const (
	StateLabel   model.LabelName = "state"
	CauseLabel   model.LabelName = "cause"
	ResultLabel  model.LabelName = "result"
	KindLabel    model.LabelName = "kind"
	VerdictLabel model.LabelName = "verdict"
)

// A CacheVerdict says whether a second cache tier leaves a model's answers unchanged.
type CacheVerdict string

// The verdicts on a second cache tier.
const (
	CacheSound      CacheVerdict = "sound"
	CacheCorrupt    CacheVerdict = "corrupt"
	CacheNotChecked CacheVerdict = "not_checked"
)

// CacheVerdicts lists every verdict.
var CacheVerdicts = []CacheVerdict{CacheSound, CacheCorrupt, CacheNotChecked}

// A LaunchState is a value of StateLabel.
type LaunchState string

// The states of a supervised engine.
const (
	StateStarting   LaunchState = "starting"
	StateReady      LaunchState = "ready"
	StateSleeping   LaunchState = "sleeping"
	StateStalled    LaunchState = "stalled"    // A probe has failed, and one more will restart it.
	StateRestarting LaunchState = "restarting" // From a failure until the next start.
	StateStopping   LaunchState = "stopping"
)

// LaunchStates lists every state.
var LaunchStates = []LaunchState{StateStarting, StateReady, StateSleeping, StateStalled, StateRestarting, StateStopping}

// A RestartCause is a value of CauseLabel.
type RestartCause string

// The causes of a restart.
const (
	CauseCrash          RestartCause = "crash"
	CauseHang           RestartCause = "hang"
	CauseStartupCrash   RestartCause = "startup_crash"
	CauseStartupTimeout RestartCause = "startup_timeout"
	CauseCacheCrash     RestartCause = "cache_crash"
	CauseCorruptCache   RestartCause = "corrupt_cache"
)

// RestartCauses lists every cause.
var RestartCauses = []RestartCause{CauseCrash, CauseHang, CauseStartupCrash, CauseStartupTimeout, CauseCacheCrash, CauseCorruptCache}

// The values of ResultLabel.
const (
	ProbeOK     = "ok"
	ProbeFailed = "failed"
	// ProbeRefused is an answer that finds fault with the request, such as its key.
	ProbeRefused = "refused"
)

// The values of KindLabel.
const (
	ProbePrompt = "prompt"
	ProbeOutput = "output"
)

// Awake is 0 while vLLM's sleep mode has taken an engine off its GPUs.
var Awake = &Signal{"awake", "Engine awake", Level, Ratio, vllm("engine_sleep_state").where("sleep_state", "awake")}
