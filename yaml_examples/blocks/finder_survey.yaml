# The cylinder finder's catalogue of a mock sky, fitted with priors that `calibrate` measured on
# other skies. This half of the input has no selection parameters: docs/calibration.md has the
# commands that make sky/ and calibration/, and the one-line input that joins the halves.
# The centre of each `ref` is the true value.

theory:
  cobaya_clusters.FastCAMB:
    extra_args: {num_massive_neutrinos: 0, nnu: 3.044, YHe: 0.245}
  cobaya_clusters.HaloMassFunction:
    mass_function: jenkins01_so180
    bias: sheth_tormen99

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 5156.62
    z_edges: [0.12, 0.25]
    richness_edges: [10, 13, 17, 22, 28, 36, 47, 60, 78, 100]
    selection: maxbcg
    photoz: ratio
    catalog: sky/clusters.fits

params:
  ln_sigma8:
    prior: {min: -0.5108, max: 0.2624}
    ref: {dist: norm, loc: -0.1053605, scale: 0.002}
    proposal: 0.005
    latex: \ln\sigma_8
    drop: true
  ommh2:
    prior: {dist: norm, loc: 0.147, scale: 0.01}
    ref: {dist: norm, loc: 0.147, scale: 0.0005}
    proposal: 0.002
    latex: \Omega_\mathrm{m}h^2
    drop: true
  H0:
    prior: {dist: truncnorm, loc: 70, scale: 5, min: 50, max: 90}
    ref: {dist: norm, loc: 70, scale: 0.2}
    proposal: 0.5
    latex: H_0
  sigma8: {value: "lambda ln_sigma8: np.exp(ln_sigma8)", latex: \sigma_8}
  omch2: {value: "lambda ommh2, ombh2: ommh2 - ombh2", derived: false}
  ombh2: 0.0196
  ns: 1.0
  mnu: 0.0
  omegam: {latex: '\Omega_\mathrm{m}'}
  S8: {latex: S_8}
  ln_alpha:
    prior: {min: -0.3567, max: 0.1823}
    ref: {dist: norm, loc: -0.1053605, scale: 0.002}
    proposal: 0.005
    latex: \ln\alpha
    drop: true
  hod_alpha: {value: "lambda ln_alpha: np.exp(ln_alpha)"}
  hod_lnM1:
    prior: {min: 29.2405, max: 31.3199}
    ref: {dist: norm, loc: 30.228406, scale: 0.005}
    proposal: 0.01

prior:
  omegam_range: "lambda ommh2, H0: 0 if 0.15 < ommh2 / (H0 / 100)**2 < 0.5 else -np.inf"

sampler:
  mcmc:
    Rminus1_stop: 0.05

output: chains/finder
