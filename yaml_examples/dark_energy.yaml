# Evolving dark energy and the neutrino mass, from mock clusters with real Planck, DESI and Union3.
#     cobaya-install dark_energy.yaml --packages-path cobaya_packages
#     cobaya-clusters fit dark_energy.yaml -o chains/dark_energy    # or cobaya-run, on mcmc
# The centre of each `ref` is the true value of the mock. This command draws it again:
#     cobaya-clusters mock dark_energy.yaml --seed 1

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    extra_args:
      dark_energy_model: ppf  # lets w(a) cross -1
      num_massive_neutrinos: 3  # of equal mass
      nnu: 3.044
      lens_potential_accuracy: 1
      halofit_version: mead
      theta_H0_range: [20, 100]
  cobaya_clusters.HaloMassFunction:

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 5000
    z_edges: [0.2, 0.35, 0.5, 0.65, 0.8]
    richness_edges: [20, 30, 45, 60, .inf]
    selection: lognormal
    counts: [[2610, 950, 238, 126], [3847, 1274, 325, 140], [4084, 1276, 250, 103],
             [3728, 1081, 176, 59]]
    mean_masses:
      units: Msun
      errors: 0.05
      data:
        - [14.5026, 14.6194, 14.7079, 14.9298]
        - [14.4284, 14.6045, 14.7925, 14.9379]
        - [14.3985, 14.5479, 14.8275, 14.9788]
        - [14.3224, 14.6503, 14.8577, 14.9510]
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.EE:  # for Planck's whole set, add planck_2018_lowl.TT and its lensing
  bao.desi_dr2:
  sn.union3:

params:
  # Planck's parameters and priors.
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.02237, scale: 0.00005}
    proposal: 0.0001
    latex: \Omega_\mathrm{b}h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.0003}
    proposal: 0.0005
    latex: \Omega_\mathrm{c}h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.04092, scale: 0.0001}
    proposal: 0.0002
    latex: 100\theta_\mathrm{MC}
    drop: true
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.0544, scale: 0.001}
    proposal: 0.003
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.044, scale: 0.001}
    proposal: 0.002
    latex: \ln(10^{10}A_\mathrm{s})
    drop: true
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.9649, scale: 0.001}
    proposal: 0.002
    latex: n_\mathrm{s}

  # w(a) = w + wa (1 - a), and the sum of the neutrino masses in eV.
  w:
    prior: {min: -3, max: 1}
    ref: {dist: norm, loc: -0.67, scale: 0.01}
    proposal: 0.02
    latex: w_0
  wa:
    prior: {min: -3, max: 2}
    ref: {dist: norm, loc: -1.1, scale: 0.03}
    proposal: 0.06
    latex: w_a
  mnu:
    prior: {min: 0, max: 5}
    ref: {dist: norm, loc: 0.06, scale: 0.005}
    proposal: 0.02
    latex: \sum m_\nu
  H0: {latex: H_0}
  omegam: {latex: '\Omega_\mathrm{m}'}
  sigma8: {latex: \sigma_8}
  S8: {latex: S_8}

  richness_A: {prior: {min: 2, max: 5}, ref: 3.2, proposal: 0.005}
  richness_B: {prior: {min: 0.3, max: 1.5}, ref: 0.75, proposal: 0.005}
  richness_C: {prior: {min: -2, max: 2}, ref: 0.0, proposal: 0.03}
  richness_sigma: {prior: {min: 0.05, max: 0.6}, ref: 0.25, proposal: 0.01}

prior:
  early_matter: "lambda w, wa: 0 if w + wa < 0 else -np.inf"

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/dark_energy
