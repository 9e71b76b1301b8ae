"""Runs vLLM's command line on a host without a GPU. It parses and benchmarks, but cannot serve."""

import os
import sys
import unittest.mock

os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")
sys.modules["prometheus_fastapi_instrumentator"] = unittest.mock.MagicMock()

from vllm.platforms import current_platform

type(current_platform).device_type = "cpu"
type(current_platform).is_async_output_supported = classmethod(lambda *_: False)

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
