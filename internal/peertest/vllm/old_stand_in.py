"""Runs the command line of vLLM 0.10 on a host without a GPU.

The API server, scheduler, prefix cache, metrics and processes are vLLM's own. Only the worker is replaced, by one that
waits for the time of a step and picks letters.
"""

import os
import random
import sys
import time
import unittest.mock

os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")
# conda-forge lacks this package, so the page has no http_* series.
sys.modules["prometheus_fastapi_instrumentator"] = unittest.mock.MagicMock()

import torch
from vllm.platforms import current_platform
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import ModelRunnerOutput

BLOCK_TOKENS = 16
STEP_SECONDS, TOKEN_SECONDS = 0.01, 0.00002


class Worker:
    def __init__(self, vllm_config, **_):
        self.spec = FullAttentionSpec(BLOCK_TOKENS, num_kv_heads=1, head_size=16, dtype=torch.float16, use_mla=False)
        self.lengths = {}  # Of each request's prompt and reply so far.

    def get_kv_cache_spec(self):
        return {"layer": self.spec}

    def determine_available_memory(self):
        return 4096 * self.spec.page_size_bytes

    def get_supported_tasks(self):
        return ("generate",)

    def execute_model(self, step):
        for name in step.finished_req_ids:
            self.lengths.pop(name, None)
        computed = dict(zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens))
        for new in step.scheduled_new_reqs:
            self.lengths[new.req_id], computed[new.req_id] = len(new.prompt_token_ids), new.num_computed_tokens
        names, sampled = list(step.num_scheduled_tokens), []
        for name in names:
            prefilled = computed[name] + step.num_scheduled_tokens[name] >= self.lengths[name]
            sampled.append([random.randint(ord("a"), ord("z"))] if prefilled else [])
            self.lengths[name] += prefilled
        if names:
            time.sleep(STEP_SECONDS + TOKEN_SECONDS * step.total_num_scheduled_tokens)
        return ModelRunnerOutput(names, {name: i for i, name in enumerate(names)}, sampled, None, {}, [])

    def nothing(self, *_):
        pass

    init_device = load_model = initialize_from_config = initialize_cache = compile_or_warm_up_model = shutdown = nothing


def configure(_, config):
    config.parallel_config.worker_cls = "__main__.Worker"
    config.cache_config.block_size = BLOCK_TOKENS


platform = type(current_platform)
platform.device_type = "cpu"
platform.is_async_output_supported = classmethod(lambda *_: False)
platform.supports_v1 = classmethod(lambda *_, **__: True)
platform.check_and_update_config = classmethod(configure)

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
