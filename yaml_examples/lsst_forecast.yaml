# A forecast of w0, wa and the neutrino mass from the cluster counts and stacked lensing of a survey
# like ten years of LSST, with Planck 2018. It holds no data, and needs no download.
#     cobaya-clusters fisher lsst_forecast.yaml
#
# The survey's numbers are round ones, not the project's own. The forecast is optimistic, since it
# takes for granted:
# - the mass function, the halo bias, the NFW profile and its concentration, with no baryons;
# - a complete and pure catalogue with exact redshifts, no blends and no selection bias;
# - the model's own covariance, with no masks and no halo shapes.

theory:
  cobaya_clusters.FastCAMB:  # `fisher` calls CAMB itself
    path: global
    extra_args:
      dark_energy_model: ppf  # so that w may cross -1
      num_massive_neutrinos: 3
      nnu: 3.046
      theta_H0_range: [20, 100]
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 200m

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 14300
    z_edges: [0.2, 0.4, 0.6, 0.8, 1.0]
    richness_edges: [20, 30, 45, 70, 120, 220]
    selection: {model: lognormal, poisson_term: true}
    lensing:
      units: physical
      assumed_cosmology: {Omega_m: 0.3153, h: 0.6736}
      radius_edges: [0.5, 0.75, 1.1, 1.6, 2.3, 3.4, 5.0]  # Mpc
      sources: {mean_z: 1.05, density_arcmin2: 27, shape_noise: 0.26}
      miscentring: gamma
      calibration: true
  cobaya_clusters.PlanckPrior:
    model: w0wa_mnu
    mean: lcdm  # Planck's errors, about the true model below

params:
  # The true model is at each `ref`, or else at the centre of the prior: Planck's flat LCDM.
  w: {prior: {min: -3, max: 1}, ref: -1, proposal: 0.05, latex: w_0}
  wa: {prior: {min: -3, max: 2}, ref: 0, proposal: 0.1, latex: w_a}
  mnu: {prior: {min: 0, max: 1}, ref: 0.06, proposal: 0.03, latex: '\sum m_\nu'}
  ombh2: {prior: {min: 0.005, max: 0.1}, ref: 0.02237, proposal: 0.0001, latex: '\Omega_\mathrm{b}h^2'}
  omch2: {prior: {min: 0.001, max: 0.99}, ref: 0.12, proposal: 0.001, latex: '\Omega_\mathrm{c}h^2'}
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: 1.04092
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  logA: {prior: {min: 1.61, max: 3.91}, ref: 3.044, proposal: 0.01, latex: '\ln(10^{10}A_\mathrm{s})', drop: true}
  ns: {prior: {min: 0.8, max: 1.2}, ref: 0.9649, proposal: 0.004, latex: 'n_\mathrm{s}'}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  H0: {latex: H_0}
  omegam: {latex: '\Omega_\mathrm{m}'}
  sigma8: {latex: \sigma_8}
  S8: {latex: S_8}

  # The richness-mass relation is free, but for its scatter.
  richness_A: {prior: {min: 2, max: 5}, ref: 3.3, proposal: 0.01}
  richness_B: {prior: {min: 0.3, max: 1.5}, ref: 0.75, proposal: 0.01}
  richness_C: {prior: {min: -2, max: 2}, ref: 0, proposal: 0.03}
  richness_sigma: {prior: {dist: truncnorm, loc: 0.25, scale: 0.05, min: 0, max: 0.5}, ref: 0.25}

  # Shear and source redshifts are calibrated to 1%, and the centres as well as in DES Y1.
  lensing_calibration: {prior: {dist: norm, loc: 1, scale: 0.01}}
  miscentring_fraction: {prior: {dist: truncnorm, loc: 0.25, scale: 0.08, min: 0, max: 1}, ref: 0.25}
  miscentring_scale_h: {prior: {dist: truncnorm, loc: 0.17, scale: 0.04, min: 0.01, max: 0.5}, ref: 0.17}

prior:
  matter_era: "lambda w, wa: 0 if w + wa < 0 else -np.inf"
