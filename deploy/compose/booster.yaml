# Read by the launcher, the tap and the report service. booster.example.yaml has every key.
engine:
  lmcache:
    mode: "off" # With "server", set cpu_size too: the host memory for each GPU.
