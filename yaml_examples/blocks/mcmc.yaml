# A `sampler` block: Cobaya's Metropolis sampler, which learns its proposal as it goes.
mcmc:
  Rminus1_stop: 0.02
