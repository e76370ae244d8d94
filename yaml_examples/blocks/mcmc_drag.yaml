# A `sampler` block that drags the cluster parameters along with each step in the cosmology.
# That pays when a cosmology is slow to compute, as on plain `camb`.
mcmc:
  Rminus1_stop: 0.02
  drag: true
  # Cobaya would time the clusters only at new cosmologies, where they are slowest, and on
  # FastCAMB it would then turn dragging off. So it takes the speeds that the components declare.
  measure_speeds: false
  oversample_power: 0.5
