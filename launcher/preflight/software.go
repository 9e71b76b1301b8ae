package preflight

import (
	"cmp"
	"os/exec"
	"slices"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/launcher/plan"
)

func checkSoftware(p *plan.Plan, host Host) Report {
	const t topic = "vLLM"
	release := p.Release
	if release.Path == "" && host.Elsewhere {
		return Report{t.is(Unchecked, "not installed here, so flags are not checked and those for measurement are left out")}
	}
	if release.Path == "" {
		packages := "vllm lmcache"
		if p.LMCache.Mode == config.CacheOff {
			packages = "vllm"
		}
		return Report{t.is(Failed, "%v; install it with \"pip install %s\", or give its path with --vllm", release.Err, packages)}
	}
	r := Report{t.is(Passed, "%s at %s", cmp.Or(release.Version, "an unknown release"), release.Path)}
	r = append(r, checkFlags(p)...)
	if p.LMCache.Mode != config.CacheOff {
		r = append(r, checkLMCache(p, host))
	}
	return r
}

// firstBrokenInProcess is the release of vLLM that changed the layout of its KV cache,
// which LMCache's in-process connector has not followed.
const firstBrokenInProcess = "0.26.0"

// checkConnector refuses the in-process connector where it is known not to work.
func checkConnector(p *plan.Plan) Report {
	const t topic = "LMCache"
	const instead = "use --lmcache server"
	switch release := p.Release; {
	case p.Settings.SecondTier != engine.LMCacheInProcess:
		return nil
	case release.HasVersion() && !release.Before(firstBrokenInProcess):
		return Report{t.is(Failed, "with vLLM %s, as with every release from %s, the in-process connector restores wrong KV data and silently changes the model's answers; %s",
			release.Version, firstBrokenInProcess, instead)}
	case p.Checkpoint.Spec.IsHybrid():
		return Report{t.is(Failed, "this model has sliding-window or recurrent layers, and the in-process connector turns off vLLM's support for them; %s", instead)}
	case !release.HasVersion():
		return Report{t.is(Warned, "vLLM's release is unknown, and from %s the in-process connector silently changes the model's answers; %s", firstBrokenInProcess, instead)}
	default:
		return nil
	}
}

func checkFlags(p *plan.Plan) Report {
	const t topic = "flags"
	if p.Release.Err != nil {
		return Report{t.is(Unchecked, "%v; those for measurement are left out", p.Release.Err)}
	}
	var r Report
	for _, option := range p.Options {
		// vLLM rewrites -O3 before it parses.
		if !p.Release.Lists(option) && !strings.HasPrefix(option, "-O") {
			r = append(r, t.is(Failed, "this vLLM has no %s; %s", option, config.Suggest(option, p.Release.Options, "remove it, or install a release that has it")))
		}
	}
	if r == nil {
		return Report{t.is(Passed, "this vLLM knows all %d", len(p.Options))}
	}
	return slices.Compact(r)
}

func checkLMCache(p *plan.Plan, host Host) Check {
	const t topic = "LMCache"
	release := p.Release
	install := "install it with \"" + cmp.Or(release.Python, "python") + " -m pip install --upgrade lmcache\", or give --lmcache off"
	switch {
	case host.Elsewhere:
		return t.is(Unchecked, "the plan is for another host")
	case p.Cache != nil && release.Before("0.11.1"):
		return t.is(Failed, "vLLM %s cannot use LMCache's own server; upgrade it, or give --lmcache in-process", release.Version)
	case p.Cache != nil && release.HasVersion() && !release.Before("0.34.0") && release.HasLMCacheBefore("0.5.8"):
		return t.is(Failed, "LMCache %s does not work with vLLM %s; use vLLM 0.33, a later LMCache, or vLLM's own CPU tier (--kv-offloading-size)",
			release.LMCacheVersion, release.Version)
	case release.Python != "" && release.LMCacheVersion == "":
		return t.is(Failed, "not in vLLM's Python environment; %s", install)
	}
	if p.Cache != nil {
		if _, err := exec.LookPath(p.Cache.Argv[0]); err != nil {
			return t.is(Failed, "%v; %s", err, install)
		}
	}
	if release.Python == "" {
		return t.is(Unchecked, "%s is not a Python script, so its packages are unknown", release.Path)
	}
	return t.is(Passed, "%s, %s", release.LMCacheVersion, p.LMCache.Mode)
}
