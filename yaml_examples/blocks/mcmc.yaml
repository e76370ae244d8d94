# A `sampler` block. The cluster parameters are cheap, so Cobaya takes several steps in them for
# each step in the cosmology.
mcmc:
  Rminus1_stop: 0.02
