package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// cacheKeys lists the keys of in-process LMCache, apart from cacheKeyFamilies.
// Releases add keys, so one that is missing here is never an error.
var cacheKeys = strings.Fields(`
	chunk_size local_cpu max_local_cpu_size local_cpu_use_hugepages reserve_local_cpu_size
	local_disk local_disk_path_sharding max_local_disk_size remote_url remote_serde remote_config_url
	remote_storage_plugins storage_plugins external_backends plugin_locations runtime_plugin_locations
	use_layerwise save_decode_cache save_unfull_chunk pre_caching_hash_algorithm cache_policy numa_mode
	retrieve_locations store_location extra_config transfer_channel blocking_timeout_secs priority_limit
	enable_blending enable_p2p enable_controller enable_pd enable_xpyd enable_nixl enable_async_loading
	enable_scheduler_bypass_lookup enable_lazy_memory_allocator enable_chunk_statistics enable_kv_events
	enable_hidden_state_cache max_hidden_state_cpu_size use_gds use_gpu_connector_v3 cufile_buffer_size
	internal_api_server_enabled internal_api_server_host internal_api_server_port_start
	internal_api_server_include_index_list internal_api_server_socket_path_prefix
	external_lookup_client lookup_timeout_ms lookup_server_worker_ids min_retrieve_tokens hit_miss_ratio
	audit_actual_remote_url py_enable_gc script_allowed_imports pin_timeout_sec pin_check_interval_sec
	mp_host mp_port app_id lmcache_instance_id`)

var cacheKeyFamilies = regexp.MustCompile(
	`^(blend|p2p|controller|lmcache_worker|pd|nixl|gds|maru|cost_aware|lazy_memory|chunk_statistics|hidden_states?|ec)_`)

func isCacheKey(key string) bool {
	return slices.Contains(cacheKeys, key) || cacheKeyFamilies.MatchString(key)
}

// firstCacheVariable returns the name of a variable that configures LMCache, or "".
func firstCacheVariable(env *environment) string {
	for _, name := range env.names() {
		if key, hasPrefix := strings.CutPrefix(name, variablePrefix); name == fileVariable || hasPrefix && isCacheKey(strings.ToLower(key)) {
			return name
		}
	}
	return ""
}

var nearPrefix = regexp.MustCompile(`(?i)^(?:LL?M|BOOSTER)_?CACHE_(.+)`)

// misspeltVariable returns the variable of LMCache that name was likely meant to
// be, or "".
func misspeltVariable(name string) string {
	m := nearPrefix.FindStringSubmatch(name)
	if m == nil || name == "BOOSTERCACHE_CHUNK_SIZE" {
		return ""
	}
	key := strings.ToLower(m[1])
	if !isCacheKey(key) {
		distance := func(known string) int { return levenshtein.ComputeDistance(key, known) }
		nearest := slices.MinFunc(append([]string{"config_file"}, cacheKeys...), func(a, b string) int { return distance(a) - distance(b) })
		if distance(nearest) <= max(1, len(key)/4) {
			key = nearest
		}
	}
	if meant := variablePrefix + strings.ToUpper(key); meant != name {
		return meant
	}
	return ""
}
