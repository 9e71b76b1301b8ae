"""Reads scheduler settings with requests as JSON, and prints what vLLM's own scheduler does with each request.

No server or model runs. Its own argument is the "vllm" program whose stand-in platform it should take on.
"""

import contextlib
import json
import runpy
import sys
from pathlib import Path

with contextlib.redirect_stdout(sys.stderr):
    runpy.run_path(sys.argv[1])
    import torch
    from vllm.config import CacheConfig, ModelConfig, SchedulerConfig, VllmConfig
    from vllm.sampling_params import SamplingParams
    from vllm.utils.hashing import sha256
    from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
    from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup
    from vllm.v1.outputs import ModelRunnerOutput
    from vllm.v1.request import Request
    from vllm.v1.structured_output import StructuredOutputManager


def new_scheduler(model, settings):
    block_size = settings["BlockSize"]
    blocks = settings["KVBlocks"] + 1  # vLLM keeps one back as its null block.
    config = VllmConfig(
        model_config=model,
        cache_config=CacheConfig(block_size=block_size, enable_prefix_caching=settings["PrefixCaching"]),
        scheduler_config=SchedulerConfig(
            max_num_seqs=settings["MaxSequences"],
            max_num_batched_tokens=settings["MaxBatchedTokens"],
            long_prefill_token_threshold=settings["LongPrefillThreshold"],
            max_model_len=model.max_model_len,
            is_encoder_decoder=False,
            async_scheduling=False,
        ),
    )
    config.cache_config.num_gpu_blocks = blocks
    layer = FullAttentionManager.layer_config(AttentionSpec(block_size=block_size, num_kv_heads=1, head_size=1, dtype=torch.float32))
    group = KVCacheGroup({"layer": layer.spec}, layer.manager_config, block_size, layer.spec.dcp_sharded)
    cache = KVCacheConfig(num_blocks=blocks, kv_cache_tensors=[], kv_cache_groups=[group])
    return Scheduler(config, cache, StructuredOutputManager(config), block_size)


def new_request(number, asked, block_size):
    """The tokens of a shared prefix are even, and a request's own are odd."""
    shared = [2 * asked["Prefix"]] * asked["PrefixTokens"]
    own = [2 * number + 1] * (asked["PromptTokens"] - len(shared))
    return Request(
        request_id=str(number),
        prompt_token_ids=shared + own,
        sampling_params=SamplingParams(max_tokens=asked["OutputTokens"], ignore_eos=True),
        pooling_params=None,
        block_hasher=get_request_block_hasher(block_size, sha256),
    )


def serve(scheduler, case):
    """Counts steps from 1. A request arrives when the step of its "After" has ended."""
    requests = [new_request(number, asked, scheduler.block_size) for number, asked in enumerate(case["Requests"])]
    fates = {request.request_id: {} for request in requests}
    step = arrived = 0
    while arrived < len(requests) or scheduler.has_unfinished_requests():
        while arrived < len(requests) and case["Requests"][arrived]["After"] <= step:
            scheduler.add_request(requests[arrived])
            arrived += 1
        step += 1
        plan = scheduler.schedule()
        batch = [scheduler.requests[name] for name in plan.num_scheduled_tokens]
        sampled = [[1] if request.num_computed_tokens >= request.num_tokens else [] for request in batch]
        scheduler.update_from_output(plan, ModelRunnerOutput(req_ids=list(plan.num_scheduled_tokens), sampled_token_ids=sampled))
        for request in batch:
            if request.num_output_tokens > 0:
                fates[request.request_id].setdefault("FirstToken", step)
            if request.is_finished():
                fates[request.request_id].update(Finish=step, Preemptions=request.num_preemptions)
    return list(fates.values())


with contextlib.redirect_stdout(sys.stderr):
    init_none_hash(sha256)
    model = ModelConfig(model=str(Path(__file__).with_name("model")), skip_tokenizer_init=True)
    answers = [serve(new_scheduler(model, case["Settings"]), case) for case in json.load(sys.stdin)]

json.dump(answers, sys.stdout)
