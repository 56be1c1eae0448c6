# The CPUs are dear so that a few seconds cost whole cents.
providers:
  kubernetes:
    clusters:
      east: &member
        network: lab
        prices: {cpuCore: 100, memoryGiB: 0, gpus: {H100: 2}}
      west: *member
