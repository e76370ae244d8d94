# A MOCK survey like that of DES Year 3 (arXiv:2503.13631): counts, stacked lensing and the
# clustering of the clusters, with a selection bias in both. No real data are in it.
#     cobaya-clusters fit des_y3_like.yaml -o chains/des_y3_like
# Each `ref` is the true value, so S8 = 0.8 and the bias is 1.2 + 0.2 exp(-R / 30 Mpc/h).
# The data and their joint covariance, the model's at that point, are from `mock --seed 1` on this
# input without `counts`, `covariance` and the two `data`.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    extra_args: {num_massive_neutrinos: 0, halofit_version: takahashi}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker10
    mass_definition: 200m

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 4143
    z_edges: [0.2, 0.4, 0.55, 0.65]
    richness_edges: [20, 30, 45, 60, 500]
    selection: {model: lognormal, pivot_mass: 7.25e+14, pivot_z: 0.45, poisson_term: true}
    photoz: {model: table, z: [0.3, 0.475, 0.6], sigma: [0.0078, 0.0093, 0.0106]}
    selection_bias: des_y3
    counts: [[3497, 1516, 495, 392], [4018, 1734, 470, 335], [2961, 1083, 313, 185]]
    covariance: examples:data/des_y3_like_covariance.npy  # of all three probes
    lensing:
      data: examples:data/des_y3_like_lensing.csv
      units: comoving_h
      assumed_cosmology: {Omega_m: 0.3}
      radius_edges: [2, 3.1, 4.9, 7.6, 12, 18.5, 29, 45]
      sources: {mean_z: 0.63, density_arcmin2: 5.6, shape_noise: 0.26}
      two_halo: {model: max, spectrum: nonlinear}
      calibration: true
    clustering:
      data: examples:data/des_y3_like_clustering.csv
      angle_edges: [36, 50, 70, 100, 155, 250]
      min_radius_h: 16
      magnification: -2
      integral_constraint: true

params:
  ln_S8:  # S8 from 0.6 to 1.05
    prior: {min: -0.5108, max: 0.0488}
    ref: -0.2231436
    proposal: 0.01
    latex: \ln S_8
    drop: true
  omegam:
    prior: {min: 0.15, max: 0.5}
    ref: 0.3
    proposal: 0.01
    latex: \Omega_\mathrm{m}
    drop: true
  H0:
    prior: {dist: norm, loc: 69, scale: 3}
    ref: 69
    latex: H_0
  ombh2: 0.02285
  ns: 0.96859
  mnu: 0.0
  sigma8:
    value: "lambda ln_S8, omegam: np.exp(ln_S8) * (0.3 / omegam)**0.5"
    latex: \sigma_8
  omch2:
    value: "lambda omegam, H0, ombh2: omegam * (H0 / 100)**2 - ombh2"
    latex: \Omega_\mathrm{c}h^2
  S8: {latex: S_8}

  # The priors are those of DES Year 3, but for the scatter's, which is that of Year 1.
  richness_A: {prior: {min: 2, max: 5}, ref: 4.26, proposal: 0.02}
  richness_B: {prior: {min: 0.1, max: 1.5}, ref: 0.943, proposal: 0.01}
  richness_C: {prior: {min: -5, max: 5}, ref: 0.207, proposal: 0.05}
  richness_sigma: {prior: {min: 0.1, max: 0.5}, ref: 0.25, proposal: 0.02}
  selection_bias_b1: {prior: {min: 1, max: 2}, ref: 1.2, proposal: 0.02}
  selection_bias_b2: {prior: {min: -1, max: 1}, ref: 0.2, proposal: 0.03}
  selection_bias_radius_h: {prior: {min: 10, max: 60}, ref: 30, proposal: 10}
  B_10:  # the bias at 10 Mpc/h, which the data fix best; truly 1.343
    derived: >-
      lambda selection_bias_b1, selection_bias_b2, selection_bias_radius_h:
      selection_bias_b1 + selection_bias_b2 * np.exp(-10 / selection_bias_radius_h)
    latex: B_{10}
  lensing_calibration: {prior: {dist: norm, loc: 1, scale: 0.015}, ref: 1}

sampler:
  cobaya_clusters.FastSampler:

output: chains/des_y3_like
