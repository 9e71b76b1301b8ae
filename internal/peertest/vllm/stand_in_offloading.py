"""The worker's half of vLLM's own CPU tier. vLLM decides what to store, find and evict; a copy here only takes time."""

import time

from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import (
    OffloadingConnectorMetadata,
    OffloadingWorkerMetadata,
)
from vllm.v1.outputs import KVConnectorOutput


class Offloading:
    def __init__(self, costs, block_bytes, ranks):
        self.costs, self.block_bytes, self.ranks = costs, block_bytes * ranks, ranks
        self.loading = []  # Each entry holds a job's end, its number and its request.

    def step(self, jobs):
        if not isinstance(jobs, OffloadingConnectorMetadata):
            return None
        done = OffloadingWorkerMetadata(ready_ranks=set(range(self.ranks)))
        for number, job in jobs.store_jobs.items():
            self.copy(job.src_spec, done.transfer_stats.store)
            done.completed_jobs[number] = self.ranks
        for number, job in jobs.load_jobs.items():
            seconds = self.copy(job.dst_spec, done.transfer_stats.load)
            if job.sync:
                time.sleep(seconds)
                done.completed_jobs[number] = self.ranks
            else:
                self.loading.append((time.monotonic() + seconds, number, job.req_id))

        now = time.monotonic()
        arrived = [load for load in self.loading if load[0] <= now]
        self.loading = [load for load in self.loading if load[0] > now]
        done.completed_jobs.update({number: self.ranks for _, number, _ in arrived})
        return KVConnectorOutput(finished_recving={request for _, _, request in arrived}, kv_connector_worker_meta=done)

    def copy(self, blocks, statistics):
        size = len(blocks.block_ids) * self.block_bytes
        seconds = self.costs.transfer_seconds(size)
        statistics.record(size, seconds)
        return seconds
