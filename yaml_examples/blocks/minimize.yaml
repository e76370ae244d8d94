# A `sampler` block that finds the peak of the posterior.
minimize:
  best_of: 2
