"""vLLM's CPU backend, with the one build of its kernels that kernels.mk makes."""

from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        import vllm._C  # noqa: F401
