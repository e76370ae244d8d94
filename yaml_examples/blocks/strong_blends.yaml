# Blends on the sky: the highest fraction in Fig. 1 of Erickson et al. 2011, with a constant boost.
# Join it to an input to make the `--truth` of a validation (docs/coverage.md):
#     !defaults [maxbcg_mock, blocks/strong_blends]

likelihood:
  cobaya_clusters.ClusterCounts:
    projection: blend

params:
  blend_gamma0: 0.0
  blend_gamma1: 0.25
  blend_mu0: 0.75
  blend_alpha: 0.0
  blend_beta: 0.0
  blend_excess_var0: 0.25
  blend_sz: 0.0
  blend_sM: 0.0
