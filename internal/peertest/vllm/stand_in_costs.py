"""How long a step of the stand-in worker takes, and how much memory it leaves for the KV cache.

The product must not know these formulas: they are the hidden truth that its diagnosis is judged on. They follow a real
GPU in kind. A batch is padded to a captured size, a step is bound by memory at first and by arithmetic after a knee,
attention grows with the context, ranks pay for talking to each other, and every step has noise.
"""

import bisect
import math
import os
import random

GIB = 1 << 30
GPU_BYTES = 80 * GIB
WORKING_BYTES = 3 * GIB
MEMORY_BYTES_PER_SECOND = 2.3e12
OPERATIONS_PER_SECOND = 5.2e14
HOST_LINK_BYTES_PER_SECOND = 2.4e10
CAPTURED_BATCH_SIZES = [1, 2, 4, *range(8, 256, 8), *range(256, 513, 16)]
KNEE_SHARPNESS = 2.6
NOISE = 0.04

# A test that needs many requests, and no realistic times, makes every step shorter by this factor.
SPEED = float(os.environ.get("STAND_IN_SPEED", "1"))


class Costs:
    def __init__(self, vllm_config, kv_bytes_per_token):
        """kv_bytes_per_token is what one GPU keeps."""
        model = vllm_config.model_config.hf_text_config
        parallel = vllm_config.parallel_config
        self.layers, self.hidden = model.num_hidden_layers, model.hidden_size
        self.ranks, self.stages = parallel.tensor_parallel_size, parallel.pipeline_parallel_size
        self.eager = vllm_config.model_config.enforce_eager
        self.kv_bytes_per_token = kv_bytes_per_token
        self.random = random.Random(vllm_config.model_config.seed)

        kv_share = getattr(model, "num_key_value_heads", model.num_attention_heads) / model.num_attention_heads
        attention = self.hidden * self.hidden * (2 + 2 * kv_share)
        self.parameters = self.layers * (attention + 3 * self.hidden * model.intermediate_size)

    def weight_bytes(self):
        """Returns what one GPU holds."""
        return 2 * self.parameters / (self.ranks * self.stages)

    def step_seconds(self, work):
        """work lists, for each request, the tokens that it already has and those that this step adds."""
        tokens = sum(added for _, added in work)
        captured = not self.eager and tokens <= CAPTURED_BATCH_SIZES[-1]
        padded = CAPTURED_BATCH_SIZES[bisect.bisect_left(CAPTURED_BATCH_SIZES, tokens)] if captured else tokens

        reading = self.weight_bytes() * self.stages / MEMORY_BYTES_PER_SECOND
        multiplying = 2 * self.parameters * padded / self.ranks / OPERATIONS_PER_SECOND
        linear_layers = (reading**KNEE_SHARPNESS + multiplying**KNEE_SHARPNESS) ** (1 / KNEE_SHARPNESS)

        context = sum(had + added for had, added in work)
        pairs = sum(added * (had + added / 2) for had, added in work if added > 1)
        attention = context * self.kv_bytes_per_token * self.stages / MEMORY_BYTES_PER_SECOND
        attention += 4 * self.layers * self.hidden * pairs / self.ranks / (0.6 * OPERATIONS_PER_SECOND)

        talking = 2 * self.layers * math.log2(self.ranks) * (7e-6 + padded * self.hidden * 2 / 6e11)
        launching = self.layers * (2.5e-5 if captured else 2.2e-4) + 1.2e-5 * len(work)
        return (linear_layers + attention + talking + launching) * self.random.lognormvariate(0, NOISE) / SPEED

    def transfer_seconds(self, size):
        return (2e-4 + size / self.ranks / HOST_LINK_BYTES_PER_SECOND) / SPEED
