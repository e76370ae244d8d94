# The forecast of Erickson, Cunha & Evrard 2011 for a DES-like survey with blended clusters:
# 21 parameters, Planck, and the "0.1 / 0.1" priors of their Table 3. It holds no data.
#     cobaya-clusters fisher projection_forecast.yaml
#     cobaya-clusters fisher projection_forecast.yaml --prior 'blend_*=flat'

theory:
  camb:
    extra_args: {num_massive_neutrinos: 0, nnu: 3.046, YHe: 0.24, TCMB: 2.725}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 200m
    bias: {model: sheth_tormen99, a: 0.75, delta_c: 1.69}

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 5000
    sky_cells: 500
    z_edges: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1]
    # M_obs / M_th, in steps of 0.2 in its logarithm
    richness_edges: [1.0, 1.221402758, 1.491824698, 1.8221188, 2.225540928, 2.718281828,
                     3.320116923, 4.055199967, 4.953032424, 6.049647464, .inf]
    selection: mass_proxy
    projection: blend

params:
  # WMAP5. The forecast is made at each `ref`, or else at the centre of the prior.
  ombh2: {prior: {min: 0.01, max: 0.04}, ref: 0.0227, latex: '\Omega_\mathrm{b}h^2'}
  ommh2: {prior: {min: 0.08, max: 0.2}, ref: 0.1326, latex: '\Omega_\mathrm{m}h^2', drop: true}
  Omega_DE: {prior: {min: 0.4, max: 0.95}, ref: 0.742, latex: '\Omega_\mathrm{DE}', drop: true}
  w: {prior: {min: -2.0, max: -0.35}, ref: -1.0, latex: w}
  ln_delta_zeta:  # delta_zeta = 4.625e-5 at k = 0.05/Mpc
    prior: {min: -11.0, max: -9.0}
    ref: -9.9814489
    latex: \ln\delta_\zeta
    drop: true
  ns: {prior: {min: 0.8, max: 1.1}, ref: 0.963, latex: 'n_\mathrm{s}'}
  tau: {prior: {min: 0.01, max: 0.2}, ref: 0.087, latex: \tau, drop: true}  # for Planck only
  H0: {value: "lambda ommh2, Omega_DE: 100 * (ommh2 / (1 - Omega_DE))**0.5", latex: H_0}
  omch2: {value: "lambda ommh2, ombh2: ommh2 - ombh2", derived: false}
  As: {value: "lambda ln_delta_zeta: np.exp(2 * ln_delta_zeta)", derived: false}
  mnu: 0.0
  omegam: {latex: '\Omega_\mathrm{m}'}
  sigma8: {latex: \sigma_8}

  # Clean clusters. Priors are 0.1, and 10% on the variance.
  proxy_B0: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  proxy_B1: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  proxy_var0: {prior: {dist: norm, loc: 0.25, scale: 0.025}}
  proxy_s1: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  proxy_s2: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  proxy_s3: {prior: {dist: norm, loc: 0.0, scale: 0.1}}

  # Blends, in the paper's case of strong evolution.
  blend_gamma0: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  blend_gamma1: {prior: {dist: norm, loc: 0.17, scale: 0.1}}
  blend_mu0: {prior: {dist: norm, loc: 0.25, scale: 0.1}}
  blend_alpha: {prior: {dist: norm, loc: 1.0, scale: 0.1}}
  blend_beta: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  blend_var0: {prior: {dist: norm, loc: 0.5, scale: 0.05}}
  blend_sz: {prior: {dist: norm, loc: 0.0, scale: 0.1}}
  blend_sM: {prior: {dist: norm, loc: 0.0, scale: 0.1}}

prior:
  # The paper's Planck matrix is unpublished. This stand-in was computed with CAMB: unlensed TT, TE
  # and EE for l = 2-2000 on 80% of the sky, with Blue Book noise (not verified) at 100, 143 and
  # 217 GHz. Its rank is 6, so keep every digit.
  planck: >-
    lambda ombh2, ommh2, Omega_DE, w, ln_delta_zeta, ns, tau: (lambda d: -0.5 * d @ np.array(
    [[5.264247378215852e+08, -2.127922347127733e+08, -4.363280917821799e+07, -1.145655164307539e+07,
      1.185104300950813e+07, 5.465223472017159e+06, -1.192419148916368e+07],
     [-2.127922347127732e+08, 1.174588240652768e+08, 2.202823251652111e+07, 5.783894921832893e+06,
      -1.045184182419403e+07, -2.863468138791556e+06, 1.044840427783867e+07],
     [-4.363280917821795e+07, 2.202823251652113e+07, 4.339928258993951e+06, 1.139523518261750e+06,
      -1.416875852081710e+06, -5.504717373701137e+05, 1.415089759763839e+06],
     [-1.145655164307535e+07, 5.783894921832887e+06, 1.139523518261750e+06, 2.992016851846867e+05,
      -3.720253560777821e+05, -1.445359124477925e+05, 3.715563865279335e+05],
     [1.185104300950813e+07, -1.045184182419402e+07, -1.416875852081710e+06, -3.720253560777821e+05,
      4.293989031546875e+06, 1.019310643308078e+06, -4.284923792293204e+06],
     [5.465223472017160e+06, -2.863468138791556e+06, -5.504717373701137e+05, -1.445359124477925e+05,
      1.019310643308081e+06, 5.135322895910149e+05, -1.027847279326494e+06],
     [-1.192419148916368e+07, 1.044840427783867e+07, 1.415089759763839e+06, 3.715563865279335e+05,
      -4.284923792293204e+06, -1.027847279326496e+06, 4.336136973198243e+06]])
    @ d)(np.array([ombh2, ommh2, Omega_DE, w, ln_delta_zeta, ns, tau])
    - [0.0227, 0.1326, 0.742, -1.0, -9.9814489, 0.963, 0.087])
