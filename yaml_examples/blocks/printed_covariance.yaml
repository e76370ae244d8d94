# The covariance of Rozo et al. 2007 as printed, with the cluster finder held at its true values.
# It counts shot noise twice, so `validate` fails for this input (docs/coverage.md):
#     !defaults [maxbcg_mock, blocks/printed_covariance]

likelihood:
  cobaya_clusters.ClusterCounts:
    covariance: rozo07

params:
  signal_B0: -0.1
  signal_B1: 0.4
  signal_beta: 1.18
  completeness: 0.95
  purity_p0: 0.25
  purity_p1: 0.3
  photoz_mean: 1.0
  photoz_sigma: 0.04
