theory:
  cobaya_clusters.FastCAMB:
    path: global
    workers: 1
  cobaya_clusters.HaloMassFunction: null
likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 30
    z_edges:
    - 0.2
    - 0.4
    - 0.6
    richness_edges:
    - 20
    - 35
    - .inf
    selection: lognormal
    exclude:
    - z:
      - 0.4
      - 0.6
      richness:
      - 35
      - .inf
    mean_masses:
      units: Msun/h
      average: mass
      data: m_mean_masses.csv
    lensing:
      units: physical
      assumed_cosmology:
        Omega_m: 0.3
        h: 0.7
      radius_edges:
      - 0.1
      - 0.3
      - 1
      - 3
      min_radius: 0.3
      sources:
        mean_z: 0.8
        density_arcmin2: 8
      data: m_lensing.csv
      covariance: m_lensing_covariance.npy
    counts: m_counts.csv
params:
  H0: 68
  ombh2: 0.0224
  omch2: 0.12
  ns: 0.965
  As: 2.1e-09
  richness_A:
    prior:
      min: 2
      max: 5
    ref: 3.3
    proposal: 0.05
  richness_B:
    prior:
      min: 0.3
      max: 1.5
    ref: 0.75
    proposal: 0.05
  richness_C: 0
  richness_sigma: 0.25
sampler:
  mcmc:
    seed: 1
    max_samples: 50
output: chain
