# A `sampler` block that drags the cluster parameters along with each step in the cosmology.
# That pays when a cosmology is slow to compute, as on plain `camb`.
mcmc:
  Rminus1_stop: 0.02
  drag: true
