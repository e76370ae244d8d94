# A 10 deg^2 field with a few clusters in each bin, and none in some: too sparse for Gaussian errors.
#     cobaya-run sparse_survey.yaml
#     cobaya-clusters validate sparse_survey.yaml
# The centre of each `ref` is the true value. This command draws another such survey:
#     cobaya-clusters mock sparse_survey.yaml

theory:
  cobaya_clusters.FastCAMB:
    extra_args: {num_massive_neutrinos: 0}
  cobaya_clusters.HaloMassFunction:

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 10
    z_edges: [0.2, 0.35, 0.5, 0.65]
    richness_edges: [18, 25, 35, 50, .inf]
    selection: lognormal
    statistic: compound  # the default: Poisson counts, marginalised over sample variance
    counts: [[4, 3, 1, 0], [4, 3, 1, 0], [6, 0, 3, 1]]

params:
  sigma8: {prior: {min: 0.6, max: 1.0}, ref: 0.8, proposal: 0.04, latex: \sigma_8}
  omch2: {prior: {dist: norm, loc: 0.12, scale: 0.01}, ref: 0.12, latex: '\Omega_\mathrm{c}h^2'}
  H0: 67.4
  ombh2: 0.0224
  ns: 0.965
  mnu: 0.0
  S8: {latex: S_8}
  richness_A: {prior: {dist: norm, loc: 3.2, scale: 0.1}, ref: 3.2}
  richness_B: {prior: {min: 0.6, max: 1.0}, ref: 0.8, proposal: 0.08}
  richness_C: 0.0
  richness_sigma: {prior: {min: 0.15, max: 0.4}, ref: 0.25, proposal: 0.06}

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/sparse_survey
