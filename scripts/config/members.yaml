# The prices are made up. They give budgets and LowestPrice something to count.
providers:
  kubernetes:
    clusters:
      east:
        network: lab
        prices: {cpuCore: "0.04", memoryGiB: "0.005"}
      west:
        network: lab
        prices: {cpuCore: "0.03", memoryGiB: "0.004"}
