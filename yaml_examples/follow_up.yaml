# An optical mock survey whose richer clusters have weak-lensing masses and X-ray luminosities,
# with scatters that correlate with the richness and with each other.
#     cobaya-clusters fit follow_up.yaml -o chains/follow_up
#     cobaya-clusters plot chains/follow_up -o follow_up
#     cobaya-clusters validate follow_up.yaml
# The centre of each `ref` is the true value. This command draws a new catalogue:
#     cobaya-clusters mock follow_up.yaml --seed 1 -o follow_up

theory:
  cobaya_clusters.FastCAMB:
    extra_args: {num_massive_neutrinos: 0}
  cobaya_clusters.HaloMassFunction:

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 250
    z_edges: [0.2, 0.35, 0.5, 0.65]
    richness_edges: [20, 30, 45, 70, .inf]
    selection: lognormal
    catalog: examples:data/follow_up_catalog.csv
    follow_up:
      wl:
        column: wl
        error_column: wl_error
        label: 'lensing mass [$10^{14} M_\odot$]'
        mock: {min_richness: 35, max_z: 0.5, error: [0.8, 1.6]}  # only mocks read this
      x:
        column: x
        error_column: x_error
        limit_column: x_limit  # 1 where `x` is an upper limit
        label: 'X-ray luminosity [$10^{43}$ erg/s]'
        mock: {min_richness: 30, fraction: 0.4, error: [1, 2], limit: 4}

params:
  sigma8: {prior: {min: 0.7, max: 0.93}, ref: 0.8, proposal: 0.02, latex: \sigma_8}
  omch2: {prior: {dist: norm, loc: 0.12, scale: 0.01}, ref: 0.12, latex: '\Omega_\mathrm{c}h^2'}
  H0: 67.4
  ombh2: 0.0224
  ns: 0.965
  mnu: 0.0
  omegam: {latex: '\Omega_\mathrm{m}'}
  S8: {latex: S_8}

  richness_A: {prior: {min: 2.9, max: 3.45}, ref: 3.2, proposal: 0.03}
  richness_B: {prior: {min: 0.65, max: 1.05}, ref: 0.8, proposal: 0.03}
  richness_C: 0.0
  richness_sigma: {prior: {min: 0.1, max: 0.4}, ref: 0.25, proposal: 0.03}

  # Simulations calibrate the lensing mass, and so set the mass scale: 3e14 Msun, to 3%.
  wl_A: {prior: {dist: norm, loc: 1.0986, scale: 0.03}, ref: 1.0986}
  wl_B: 1.0
  wl_C: 0.0
  wl_sigma: 0.22

  x_A: {prior: {min: 1.0, max: 2.2}, ref: 1.6, proposal: 0.05}
  x_B: {prior: {min: 0.8, max: 2.2}, ref: 1.4, proposal: 0.05}
  x_C: 1.0
  x_sigma: {prior: {min: 0.15, max: 0.6}, ref: 0.35, proposal: 0.04}

  # These ranges hold only positive definite matrices. Any other has zero likelihood.
  correlation_richness_wl: {prior: {min: 0.0, max: 0.5}, ref: 0.3, proposal: 0.1}
  correlation_richness_x: {prior: {min: -0.5, max: 0.3}, ref: -0.2, proposal: 0.1}
  correlation_wl_x: {prior: {min: -0.2, max: 0.45}, ref: 0.2, proposal: 0.1}

sampler:
  cobaya_clusters.FastSampler:

output: chains/follow_up
