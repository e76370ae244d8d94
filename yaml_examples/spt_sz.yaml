# The SPT-SZ clusters with Chandra and Megacam follow-up (Bocquet et al. 2019, arXiv:1812.01679).
#     cobaya-install cobaya_clusters.SPTSZ -p packages
#     cobaya-run spt_sz.yaml -p packages
# The priors of the scaling relations come with the likelihood: see
# `cobaya-doc cobaya_clusters.SPTSZ`.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    extra_args: {num_massive_neutrinos: 1}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 500c

likelihood:
  cobaya_clusters.SPTSZ:

# The published priors are flat in As and Asz, in which the posterior is a thin, curved ridge. So the
# chain moves in a rough ln[sigma8 (Omega_m / 0.3)^0.2] and in ln Asz. These Jacobians restore them.
prior:
  flat_As: "lambda As: np.log(2 * 0.8 * As / 9.9e-9) if 1e-10 < As < 1e-8 else -np.inf"
  flat_Asz: "lambda ln_Asz: ln_Asz + np.log(np.log(10) / 9)"

params:
  ln_amplitude:
    prior: {min: -0.7, max: 0.1}
    ref: {dist: norm, loc: -0.29, scale: 0.005}
    proposal: 0.01
    latex: \ln a
    drop: true
  omegam:
    prior: {min: 0.1, max: 0.5}
    ref: {dist: norm, loc: 0.28, scale: 0.003}
    proposal: 0.01
    latex: \Omega_\mathrm{m}
    drop: true
  H0:
    prior: {min: 55, max: 90}
    ref: {dist: norm, loc: 67, scale: 0.5}
    proposal: 2
    latex: H_0
  ombh2:
    prior: {min: 0.02, max: 0.024}
    ref: {dist: norm, loc: 0.022, scale: 0.0002}
    proposal: 0.001
    latex: \Omega_\mathrm{b}h^2
  ns:
    prior: {min: 0.94, max: 1}
    ref: {dist: norm, loc: 0.97, scale: 0.003}
    proposal: 0.015
    latex: n_\mathrm{s}
  mnu:  # omnuh2 = mnu / 93.14 eV, up to 0.01
    prior: {min: 0, max: 0.9314}
    ref: {dist: norm, loc: 0.45, scale: 0.02}
    proposal: 0.15
    latex: \sum m_\nu
  ln_Asz:
    prior: {min: 0, max: 2.302585}
    ref: {dist: norm, loc: 1.6, scale: 0.005}
    proposal: 0.03
    latex: \ln A_\mathrm{SZ}
    drop: true
  Asz: {value: "lambda ln_Asz: np.exp(ln_Asz)"}
  As:
    value: >-
      lambda ln_amplitude, omegam, H0, mnu: 2.9e-9 * (omegam / 0.3)**-1.93 * (H0 / 70)**-3.5
      * np.exp(2 * ln_amplitude + 840 * mnu / (omegam * H0**2) + 0.66 * np.log(omegam * H0 / 21)**2)
    latex: A_\mathrm{s}
  omch2:
    value: "lambda omegam, H0, ombh2, mnu: omegam * (H0 / 100)**2 - ombh2 - mnu / 93.14"
    latex: \Omega_\mathrm{c}h^2
  sigma8: {latex: \sigma_8}
  S8: {latex: S_8}
  S8_spt:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3)**0.2"
    latex: \sigma_8(\Omega_\mathrm{m}/0.3)^{0.2}

sampler: !defaults [blocks/spt_sz_proposal]

output: chains/spt_sz
