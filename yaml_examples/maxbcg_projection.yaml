# A mock maxBCG survey in which a tenth of the clusters are blends, fitted with the mixture of
# Erickson et al. 2011 marginalised. maxbcg_projection_ignored.yaml fits it without blends.
#     cobaya-run maxbcg_projection.yaml
# The centre of each `ref` is the true value. This command draws another such survey:
#     cobaya-clusters mock maxbcg_projection.yaml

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
    projection: blend
    photoz: ratio
    counts: [[2475, 1489, 851, 424, 293, 199, 90, 62, 17]]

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

  # Halo occupation, known to 3% as in the paper's simulations. True: each `ref`.
  hod_alpha:
    prior: {dist: norm, loc: 0.9, scale: 0.027}
    ref: {dist: norm, loc: 0.9, scale: 0.002}
  hod_lnM1:
    prior: {dist: norm, loc: 30.228406, scale: 0.03}
    ref: {dist: norm, loc: 30.228406, scale: 0.005}

  # The cluster finder, as a simulation would calibrate it. With blends on, the signal matrix
  # describes clean clusters only. True: each `ref`.
  signal_B0: {prior: {dist: norm, loc: -0.1, scale: 0.02}, ref: -0.1}
  signal_B1: {prior: {dist: norm, loc: 0.4, scale: 0.05}, ref: 0.4}
  signal_beta: {prior: {dist: norm, loc: 1.18, scale: 0.02}, ref: 1.18}
  completeness: {prior: {min: 0.92, max: 0.98}, ref: 0.95}
  purity_p0: {prior: {min: 0.2, max: 0.3}, ref: 0.25}
  purity_p1: {prior: {min: 0.2, max: 0.4}, ref: 0.3}
  photoz_mean: {prior: {min: 0.98, max: 1.03}, ref: 1.0}
  photoz_sigma: {prior: {min: 0.03, max: 0.05}, ref: 0.04}

  # Blends. True: each `ref` and fixed value.
  # One redshift bin cannot tell gamma0 from gamma1, mu0 from alpha, or the variance from sz.
  blend_gamma1: {prior: {min: 0, max: 0.5}, ref: 0.25}
  blend_mu0: {prior: {dist: norm, loc: 0.75, scale: 0.1}, ref: 0.75}
  blend_beta: {prior: {dist: norm, loc: 0, scale: 0.1}, ref: 0}
  blend_excess_var0: {prior: {dist: norm, loc: 0.25, scale: 0.05}, ref: 0.25}
  blend_sM: {prior: {dist: norm, loc: 0, scale: 0.05}, ref: 0}
  blend_gamma0: 0.0
  blend_alpha: 0.0
  blend_sz: 0.0

prior:
  ranges: "lambda ommh2, H0: 0 if 50 < H0 < 90 and 0.15 < ommh2 / (H0 / 100)**2 < 0.5 else -np.inf"

sampler:
  mcmc:
    Rminus1_stop: 0.02
    # The first proposal, from `cobaya-clusters fisher maxbcg_projection.yaml -o proposal`.
    learn_proposal_Rminus1_max_early: 2
    covmat_params: [ln_sigma8, ommh2, H0, hod_alpha, hod_lnM1, signal_B0, signal_B1, signal_beta]
    covmat:
      - [0.004796, 0.0000163, 0.1037, -0.001408, 0.000142, -0.000229, 0.000496, -0.000506]
      - [0.0000163, 0.0000852, 0.01454, 0.0000118, 0.0000108, -0.000003, -0.000009, 0.0000196]
      - [0.1037, 0.01454, 8.104, -0.008007, -0.01384, -0.00159, 0.02543, -0.02355]
      - [-0.001408, 0.0000118, -0.008007, 0.000707, -0.000004, 0.000007, -0.0000123, -0.0000134]
      - [0.000142, 0.0000108, -0.01384, -0.000004, 0.000888, -0.000003, 0.000027, -0.0000196]
      - [-0.000229, -0.000003, -0.00159, 0.000007, -0.000003, 0.000391, 0.0000297, -0.000004]
      - [0.000496, -0.000009, 0.02543, -0.0000123, 0.000027, 0.0000297, 0.002379, 0.0000417]
      - [-0.000506, 0.0000196, -0.02355, -0.0000134, -0.0000196, -0.000004, 0.0000417, 0.000365]

output: chains/maxbcg_projection
