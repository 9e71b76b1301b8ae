# Read by the launcher, the tap and the report service. booster.example.yaml has every key.
engine:
  lmcache:
    cpu_size: 5GiB # Host memory for each GPU.
