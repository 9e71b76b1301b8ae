"""A vLLM worker that holds no tensors. It waits for the time of a step, and picks letters that follow from the context."""

import time
import zlib

import numpy as np
import torch
from stand_in_costs import GIB, GPU_BYTES, WORKING_BYTES, Costs
from stand_in_offloading import Offloading
from vllm.logger import init_logger
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheLayerConfig
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

logger = init_logger("vllm.stand_in_worker")


class Sequence:
    def __init__(self, request):
        self.length = len(request.prefill_token_ids)
        self.digest = zlib.crc32(np.array(request.prefill_token_ids, dtype=np.int32))
        self.logprobs = request.sampling_params and request.sampling_params.logprobs

    def append(self):
        """Returns the next token. The same context always gives the same one."""
        token = ord("a") + self.digest % 26
        self.length += 1
        self.digest = zlib.crc32(np.array([token], dtype=np.int32), self.digest)
        return token


class Worker(WorkerBase):
    def init_device(self):
        self.sequences, self.adapters, self.output = {}, set(), None
        self.is_pooling = self.model_config.runner_type == "pooling"
        self.layers = self.model_config.hf_text_config.num_hidden_layers // self.parallel_config.pipeline_parallel_size
        self.spec = AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=self.model_config.get_num_kv_heads(self.parallel_config),
            head_size=self.model_config.get_head_size(),
            dtype=torch.uint8 if self.cache_config.cache_dtype.startswith("fp8") else torch.bfloat16,
        )
        block_bytes = self.layers * self.spec.page_size_bytes
        self.costs = Costs(self.vllm_config, block_bytes / self.spec.block_size)
        self.offloading = Offloading(self.costs, block_bytes, self.parallel_config.world_size)

    def load_model(self, **_):
        logger.info("Loading model from scratch...")
        if self.costs.weight_bytes() > GPU_BYTES:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        logger.info("Model loading took %.2f GiB memory and 0.000000 seconds", self.costs.weight_bytes() / GIB)

    def get_kv_cache_layer_configs(self):
        layer = KVCacheLayerConfig(FullAttentionManager.config(), self.spec)
        return {} if self.is_pooling else {f"model.layers.{i}.attn": layer for i in range(self.layers)}

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def determine_available_memory(self):
        share = GPU_BYTES * self.cache_config.resolved_gpu_memory_utilization
        return self.cache_config.kv_cache_memory_bytes or int(share - self.costs.weight_bytes() - WORKING_BYTES)

    def compile_or_warm_up_model(self):
        return CompilationTimes(language_model=0, encoder=0)

    def get_supported_tasks(self):
        return ("embed",) if self.is_pooling else ("generate",)

    def execute_model(self, step):
        began = time.perf_counter()
        for name in step.finished_req_ids:
            self.sequences.pop(name, None)
        computed = dict(zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens))
        for new in step.scheduled_new_reqs:
            self.sequences[new.req_id], computed[new.req_id] = Sequence(new), new.num_computed_tokens

        work = {name: (computed[name], added) for name, added in step.num_scheduled_tokens.items()}
        prefilled = [sum(work[name]) >= self.sequences[name].length for name in work]
        output = ModelRunnerOutput(req_ids=list(work))
        if self.is_pooling:
            output.pooler_output = [torch.ones(self.costs.hidden) if done else None for done in prefilled]
        else:
            output.sampled_token_ids = [[self.sequences[name].append()] if done else [] for name, done in zip(work, prefilled)]
            output.logprobs = self.logprobs(output)
        output.kv_connector_output = self.offloading.step(step.kv_connector_metadata)

        if work:
            time.sleep(max(0, began + self.costs.step_seconds(list(work.values())) - time.perf_counter()))
        return output

    def logprobs(self, output):
        """Gives each sampled token a log-probability, with the letters after it as the next best."""
        most = max((self.sequences[name].logprobs or 0 for name in output.req_ids), default=0)
        if most == 0:
            return None
        places = np.array([0, *range(most)])
        sampled = np.array([tokens[0] if tokens else ord("a") for tokens in output.sampled_token_ids])[:, None]
        tokens = ord("a") + (sampled - ord("a") + places) % 26
        return LogprobsLists(tokens, (-sampled / 100 - places).astype(np.float32), np.ones(len(sampled), dtype=np.int64))

    def execute_dummy_batch(self):
        time.sleep(self.costs.step_seconds([(0, 1)]))

    def add_lora(self, lora_request):
        self.adapters.add(lora_request.lora_int_id)
        return True

    def list_loras(self):
        return self.adapters

    def nothing(self, *_, **__):
        pass

    initialize_from_config = notify_kv_cache_ready = get_kv_connector_handshake_metadata = nothing
    reset_encoder_cache = update_max_model_len = take_draft_token_ids = nothing
