# The DES Year 1 redMaPPer counts and weak-lensing masses (Abbott et al. 2020, arXiv:2002.11124).
# Install the data with `cobaya-install cobaya_clusters.DESY1`. Every option of ClusterCounts
# applies; {published: NAME} stands for an array from the installed files.

z_edges: [0.2, 0.35, 0.5, 0.65]
richness_edges: [20, 30, 45, 60, 200]

# The area and the photo-z scatter are piecewise-linear fits to the polynomials of
# marcpaterno/y3_cluster_cpp (BSD licence), commit 9ca5bd9.
area_deg2:
  z: [0.1, 0.5, 0.52, 0.54, 0.56, 0.58, 0.59, 0.6, 0.61, 0.62,
      0.63, 0.64, 0.66, 0.67, 0.68, 0.69, 0.7, 0.75, 0.8]
  area: [1488.2, 1511.4, 1514.9, 1489.1, 1447.8, 1381.8, 1330.1, 1265.3, 1181.3, 1077.1,
         951.6, 809.3, 485.8, 323.9, 183.2, 86.6, 40.4, 21.1, 13.1]
photoz:
  model: table
  z: [0.15, 0.18, 0.22, 0.26, 0.3, 0.34, 0.38, 0.4, 0.42,
      0.45, 0.5, 0.53, 0.56, 0.6, 0.63, 0.66, 0.68, 0.7]
  sigma: [0.00504, 0.00486, 0.00589, 0.00681, 0.00839, 0.01118, 0.01361, 0.014, 0.01393,
          0.01258, 0.00926, 0.00828, 0.00863, 0.01096, 0.01345, 0.01586, 0.0167, 0.01418]
selection: redmapper

# Corrected for miscentring
counts: {published: counts}
covariance: {published: counts_covariance}
mean_masses:
  data: {published: masses}
  covariance: {published: masses_covariance}
  units: Msun/h
  definition: 200m
  cosmology:
    Omega_m: {slope: {published: masses_per_Omega_m}, pivot: 0.3}
    logA: {slope: {published: masses_per_logA}, pivot: 2.98239371}

# The priors follow the files of a 2022 re-run of the analysis, and are not checked against the paper.
# The prior on M1 / Mmin is flat in its logarithm over this range; null removes it.
hod_ratio_range: [10, 30]
params:
  hod_log10M1_h:
    prior: {min: 11, max: 15.5}
    ref: {dist: norm, loc: 12.42, scale: 0.01}
    proposal: 0.02
  hod_log10Mmin_h:  # all that the ratio allows
    prior: {min: 9.52, max: 14.5}
    ref: {dist: norm, loc: 11.2, scale: 0.02}
    proposal: 0.1
  hod_alpha:
    prior: {min: 0.4, max: 1.2}
    ref: {dist: norm, loc: 0.75, scale: 0.003}
    proposal: 0.005
  hod_epsilon:
    prior: {min: -5, max: 5}
    ref: {dist: norm, loc: 0, scale: 0.05}
    proposal: 0.1
  hod_scatter:
    prior: {min: 0.1, max: 0.5}
    ref: {dist: norm, loc: 0.2, scale: 0.01}
    proposal: 0.03

speed: 2500
