"""A vLLM platform whose GPUs are stand-ins. The API server, scheduler, caches, metrics and logs stay vLLM's own."""

import torch
from stand_in_costs import GPU_BYTES
from vllm.platforms.interface import Platform as Interface
from vllm.platforms.interface import PlatformEnum


class Platform(Interface):
    _enum = PlatformEnum.OOT
    device_name = "gpu"
    device_type = "cpu"
    dist_backend = "gloo"
    device_control_env_var = "CUDA_VISIBLE_DEVICES"

    @classmethod
    def get_device_name(cls, device_id=0):
        return "Stand-in GPU"

    @classmethod
    def get_device_total_memory(cls, device_id=0):
        return GPU_BYTES

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def is_pin_memory_available(cls):
        return False

    @classmethod
    def support_hybrid_kv_cache(cls):
        return True

    @classmethod
    def update_block_size_for_backend(cls, vllm_config):
        pass

    @classmethod
    def inference_mode(cls):
        return torch.no_grad()

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = "stand_in_worker.Worker"
        # One worker in the engine's own process answers for all ranks, which keeps 8 GPUs affordable on a small host.
        vllm_config.parallel_config.distributed_executor_backend = "uni"
        vllm_config.scheduler_config.async_scheduling = False
