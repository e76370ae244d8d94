# The maxBCG analysis of Rozo et al. 2007 on a mock survey, with all 13 parameters free.
#     cobaya-run maxbcg_mock.yaml
# The centre of each `ref` is the true value. This command draws another such survey:
#     cobaya-clusters mock maxbcg_mock.yaml

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    extra_args: {num_massive_neutrinos: 0, nnu: 3.044, YHe: 0.245}
  cobaya_clusters.HaloMassFunction:
    mass_function: jenkins01_so180
    bias: sheth_tormen99

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 5156.62  # an eighth of the sky
    z_edges: [0.12, 0.25]
    richness_edges: [10, 13, 17, 22, 28, 36, 47, 60, 78, 100]
    selection: maxbcg
    photoz: ratio
    counts: [[2289, 1347, 749, 425, 259, 153, 80, 36, 11]]

params:
  # Cosmology. True: sigma8 = 0.9, ommh2 = 0.147, H0 = 70, so omegam = 0.3 and S8 = 0.9.
  # The degeneracies are power laws, so the chain moves in logarithms.
  ln_sigma8:  # sigma8 from 0.6 to 1.3
    prior: {min: -0.5108, max: 0.2624}
    ref: {dist: norm, loc: -0.1053605, scale: 0.002}
    latex: \ln\sigma_8
    drop: true
  ommh2:
    prior: {dist: norm, loc: 0.147, scale: 0.01}
    ref: {dist: norm, loc: 0.147, scale: 0.0005}
    latex: \Omega_\mathrm{m}h^2
    drop: true
  H0:
    prior: {dist: norm, loc: 70, scale: 5}
    ref: {dist: norm, loc: 70, scale: 0.2}
    latex: H_0
  sigma8: {value: "lambda ln_sigma8: np.exp(ln_sigma8)", latex: \sigma_8}
  omch2: {value: "lambda ommh2, ombh2: ommh2 - ombh2", derived: false}
  ombh2: 0.0196
  ns: 1.0
  mnu: 0.0
  omegam: {latex: '\Omega_\mathrm{m}'}
  S8: {latex: S_8}

  # Halo occupation. True: hod_alpha = 0.9, and M1 = 9.4e12 Msun/h, so hod_lnM1 = 30.228.
  ln_alpha:  # alpha from 0.7 to 1.2
    prior: {min: -0.3567, max: 0.1823}
    ref: {dist: norm, loc: -0.1053605, scale: 0.002}
    latex: \ln\alpha
    drop: true
  hod_alpha: {value: "lambda ln_alpha: np.exp(ln_alpha)"}
  hod_lnM1:  # M1 from 5e12 to 4e13 Msun
    prior: {min: 29.2405, max: 31.3199}
    ref: {dist: norm, loc: 30.228406, scale: 0.005}

  # The cluster finder. True: each `ref`.
  signal_B0: {prior: {dist: norm, loc: -0.1, scale: 0.1}, ref: -0.1}
  signal_B1: {prior: {dist: norm, loc: 0.4, scale: 0.1}, ref: 0.4}
  signal_beta: {prior: {dist: norm, loc: 1.18, scale: 0.059}, ref: 1.18}
  completeness: {prior: {min: 0.92, max: 0.98}, ref: 0.95, proposal: 0.017}
  purity_p0: {prior: {min: 0.2, max: 0.3}, ref: 0.25, proposal: 0.029}
  purity_p1: {prior: {min: 0.2, max: 0.4}, ref: 0.3, proposal: 0.058}
  photoz_mean: {prior: {min: 0.98, max: 1.03}, ref: 1.0, proposal: 0.014}
  photoz_sigma: {prior: {min: 0.03, max: 0.05}, ref: 0.04, proposal: 0.006}

prior:
  ranges: "lambda ommh2, H0: 0 if 50 < H0 < 90 and 0.15 < ommh2 / (H0 / 100)**2 < 0.5 else -np.inf"

sampler:
  mcmc:
    Rminus1_stop: 0.02
    oversample_power: 0  # the slowest direction moves sigma8, so further fast steps do not help
    # The first proposal, from `cobaya-clusters fisher maxbcg_mock.yaml -o proposal`.
    learn_proposal_Rminus1_max_early: 2
    covmat_params: [ln_sigma8, ommh2, H0, ln_alpha, hod_lnM1, signal_B0, signal_B1, signal_beta]
    covmat:
      - [0.04103, -0.00008, 0.03077, -0.01877, 0.01982, -0.004708, 0.002215, -0.001315]
      - [-0.00008, 0.000097, 0.001203, 0.000173, 0.000816, -0.000081, 0.000035, -0.000001]
      - [0.03077, 0.001203, 24.43, -0.06799, -1.037, 0.031, -0.01289, -0.000836]
      - [-0.01877, 0.000173, -0.06799, 0.01254, 0.005368, 0.001057, -0.00039, -0.002507]
      - [0.01982, 0.000816, -1.037, 0.005368, 0.1013, -0.002107, 0.006248, -0.0109]
      - [-0.004708, -0.000081, 0.031, 0.001057, -0.002107, 0.006498, 0.001544, -0.000334]
      - [0.002215, 0.000035, -0.01289, -0.00039, 0.006248, 0.001544, 0.009314, 0.00016]
      - [-0.001315, -0.000001, -0.000836, -0.002507, -0.0109, -0.000334, 0.00016, 0.003328]

output: chains/maxbcg_mock
