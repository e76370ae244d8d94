# The DES Year 1 redMaPPer counts and weak-lensing masses (Abbott et al. 2020, arXiv:2002.11124).
#     cobaya-install cobaya_clusters.DESY1 -p packages
#     cobaya-run des_y1.yaml
# The priors follow the files of a 2022 re-run of the analysis, and are not checked against the paper.
# Those of the halo occupation come with the likelihood: see `cobaya-doc cobaya_clusters.DESY1`.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    region: posterior  # these priors are too wide to learn whole
    extra_args: {num_massive_neutrinos: 3, nnu: 3.046, YHe: 0.245}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 200m
    nuisance: true

likelihood:
  cobaya_clusters.DESY1:

params:
  # Flat in ln S8 is flat in ln As, and spares the chain a curved degeneracy.
  ln_S8:
    prior: {min: -1.0, max: 0.1}
    ref: {dist: norm, loc: -0.385, scale: 0.003}
    latex: \ln S_8
    drop: true
  omegam:
    prior: {min: 0.05, max: 0.6}
    ref: {dist: norm, loc: 0.195, scale: 0.002}
    latex: \Omega_\mathrm{m}
    drop: true
  H0:
    prior: {dist: truncnorm, loc: 70, scale: 10, min: 40, max: 105}
    ref: {dist: norm, loc: 78, scale: 0.5}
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

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/des_y1
