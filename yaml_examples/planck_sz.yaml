# The Planck 2015 Sunyaev-Zeldovich cluster counts with BAO (arXiv:1502.01597).
#     cobaya-install planck_sz.yaml -p packages
#     cobaya-run planck_sz.yaml -p packages
# The priors of the scaling relation come with the likelihood, among them CCCP's on the mass bias:
# see `cobaya-doc cobaya_clusters.PlanckSZ`.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    region: posterior
    extra_args: {num_massive_neutrinos: 1}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 500c

likelihood:
  cobaya_clusters.PlanckSZ:
  bao.sixdf_2011_bao:
  bao.sdss_dr7_mgs:
  boss_dr11:  # LOWZ and CMASS (Anderson et al. 2014, arXiv:1312.4877)
    class: bao.sixdf_2011_bao  # Cobaya has no DR11, but this class takes any `data`
    rs_rescale: 1
    data: [[0.32, 8.47, 0.17, DV_over_rs], [0.57, 13.77, 0.13, DV_over_rs]]

params:
  # Flat in ln sigma8 is flat in ln As.
  ln_sigma8:
    prior: {min: -0.8, max: 0.2}
    ref: {dist: norm, loc: -0.28, scale: 0.005}
    proposal: 0.01
    latex: \ln\sigma_8
    drop: true
  omegam:
    prior: {min: 0.15, max: 0.6}
    ref: {dist: norm, loc: 0.33, scale: 0.003}
    proposal: 0.01
    latex: \Omega_\mathrm{m}
    drop: true
  H0:
    prior: {min: 50, max: 90}
    ref: {dist: norm, loc: 68.5, scale: 0.3}
    proposal: 0.7
    latex: H_0
  ombh2:
    prior: {dist: norm, loc: 0.022, scale: 0.002}
    ref: {dist: norm, loc: 0.022, scale: 0.0003}
    proposal: 0.001
    latex: \Omega_\mathrm{b}h^2
  ns:
    prior: {dist: norm, loc: 0.9624, scale: 0.014}
    ref: {dist: norm, loc: 0.9624, scale: 0.003}
    proposal: 0.014
    latex: n_\mathrm{s}
  mnu: 0.06
  sigma8: {value: "lambda ln_sigma8: np.exp(ln_sigma8)", latex: \sigma_8}
  omch2:
    value: "lambda omegam, H0, ombh2, mnu: omegam * (H0 / 100)**2 - ombh2 - mnu / 93.14"
    latex: \Omega_\mathrm{c}h^2
  S8: {latex: S_8}
  S8_planck:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.31)**0.3"
    latex: \sigma_8(\Omega_\mathrm{m}/0.31)^{0.3}

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/planck_sz
