# The DES Year 1 redMaPPer counts, with the stacked lensing profiles of McClintock et al. 2019
# (arXiv:1805.00039) in place of the mean masses that were fitted to them.
#     cobaya-install cobaya_clusters.DESY1 -p packages
#     cobaya-clusters fit des_y1_lensing.yaml -p packages
# The cosmological and occupation priors are those of des_y1.yaml. Unlike the published masses, the
# profiles are not corrected for optical selection, so the fit marginalises over that bias.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    region: posterior  # these priors are too wide to learn whole
    extra_args: {num_massive_neutrinos: 3, nnu: 3.046, YHe: 0.245, halofit_version: takahashi}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 200m
    nuisance: true

likelihood:
  cobaya_clusters.DESY1:
    mean_masses: null
    selection_bias: des_y3
    lensing:
      units: physical
      assumed_cosmology: {Omega_m: 0.3, h: 0.7}
      radius_edges: {published: radius_edges}
      data: {published: profiles}
      covariance: {published: profiles_covariance}
      boost: {published: boost}
      min_radius: 0.2
      # The release has no source redshifts. They enter only through a ratio of critical densities
      # and the weights of the lenses, so a rough distribution serves.
      sources: {mean_z: 0.7}
      mean_richness: [24, 36, 51.5, 80]
      concentration: power_law
      two_halo: {model: max, spectrum: nonlinear}
      miscentring: gamma
      calibration: true

params:
  # Flat in ln S8 is flat in ln As, and spares the chain a curved degeneracy.
  ln_S8:
    prior: {min: -1.0, max: 0.1}
    ref: {dist: norm, loc: -0.284, scale: 0.003}
    latex: \ln S_8
    drop: true
  omegam:
    prior: {min: 0.05, max: 0.6}
    ref: {dist: norm, loc: 0.194, scale: 0.001}
    latex: \Omega_\mathrm{m}
    drop: true
  H0:
    prior: {dist: truncnorm, loc: 70, scale: 10, min: 40, max: 105}
    ref: {dist: norm, loc: 72, scale: 0.5}
    latex: H_0
  ombh2:
    prior: {dist: norm, loc: 0.02208, scale: 0.00052}
    ref: {dist: norm, loc: 0.02208, scale: 0.0001}
    latex: \Omega_\mathrm{b}h^2
  ns:
    prior: {min: 0.87, max: 1.07}
    ref: {dist: norm, loc: 0.97, scale: 0.005}
    latex: n_\mathrm{s}
  mnu:  # omnuh2 = mnu / 93.0 eV, from 0.0006 to 0.01
    prior: {min: 0.0558, max: 0.93}
    ref: {dist: norm, loc: 0.4, scale: 0.02}
    latex: \sum m_\nu
  sigma8:
    value: "lambda ln_S8, omegam: np.exp(ln_S8) * (0.3 / omegam)**0.5"
    latex: \sigma_8
  omch2:
    value: "lambda omegam, H0, ombh2, mnu: omegam * (H0 / 100)**2 - ombh2 - mnu / 93.0"
    latex: \Omega_\mathrm{c}h^2
  As: {latex: 'A_\mathrm{s}'}
  S8: {latex: S_8}

  # The mass function's slope and amplitude are a correlated Gaussian.
  hmf_s:
    prior: {dist: norm, loc: 0.0407659866, scale: 0.0214707}
    ref: {dist: norm, loc: 0.0407659866, scale: 0.002}
  hmf_dq:
    prior: {dist: norm, loc: 0, scale: 0.0108691}
    ref: {dist: norm, loc: 0, scale: 0.001}
    latex: \Delta q_\mathrm{HMF}
    drop: true
  hmf_q: {value: "lambda hmf_s, hmf_dq: 1.02112589 + 1.526454 * (hmf_s - 0.0407659866) + hmf_dq"}

  # The occupation keeps the likelihood's priors, and starts near this fit's best values.
  hod_log10M1_h: {prior: {min: 11, max: 15.5}, ref: {dist: norm, loc: 12.394, scale: 0.002}}
  hod_alpha: {prior: {min: 0.4, max: 1.2}, ref: {dist: norm, loc: 0.698, scale: 0.001}}
  hod_epsilon: {prior: {min: -5, max: 5}, ref: {dist: norm, loc: -0.16, scale: 0.02}}
  hod_log10Mmin_h: {prior: {min: 9.52, max: 14.5}, ref: {dist: norm, loc: 11.1, scale: 0.02}}

  # The profiles. The width of the calibration's prior has not been checked against the paper.
  lensing_c:
    prior: {min: 1, max: 15}
    ref: {dist: norm, loc: 7.0, scale: 0.05}
  lensing_c_mass:
    prior: {min: -1, max: 1}
    ref: {dist: norm, loc: -0.145, scale: 0.01}
  lensing_c_z:
    prior: {min: -4, max: 4}
    ref: {dist: norm, loc: -0.65, scale: 0.05}
  miscentring_fraction:
    prior: {dist: truncnorm, loc: 0.25, scale: 0.08, min: 0, max: 1}
    ref: {dist: norm, loc: 0.275, scale: 0.01}
  miscentring_scale_h:
    prior: {dist: truncnorm, loc: 0.17, scale: 0.04, min: 0, max: 1}
    ref: {dist: norm, loc: 0.2, scale: 0.005}
  lensing_calibration:
    prior: {dist: norm, loc: 1.02, scale: 0.025}
    ref: {dist: norm, loc: 1.025, scale: 0.003}

  # The selection bias, with the form and the priors of DES Year 3 (arXiv:2503.13631).
  selection_bias_b1:
    prior: {min: 1, max: 2}
    ref: {dist: norm, loc: 1.1, scale: 0.005}
  selection_bias_b2:
    prior: {min: -1, max: 1}
    ref: {dist: norm, loc: -0.1, scale: 0.005}
  selection_bias_radius_h:
    prior: {min: 10, max: 60}
    ref: {dist: norm, loc: 30, scale: 2}

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/des_y1_lensing
