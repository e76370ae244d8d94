# The halo occupation and the cluster finder, with the priors of maxbcg_mock.yaml.
# The centre of each `ref` is the true value of the mocks; hod_alpha is 0.9.
ln_alpha:  # alpha from 0.7 to 1.2
  prior: {min: -0.3567, max: 0.1823}
  ref: {dist: norm, loc: -0.1053605, scale: 0.002}
  proposal: 0.003
  latex: \ln\alpha
  drop: true
hod_alpha: {value: "lambda ln_alpha: np.exp(ln_alpha)"}
hod_lnM1:  # M1 from 5e12 to 4e13 Msun
  prior: {min: 29.2405, max: 31.3199}
  ref: {dist: norm, loc: 30.228406, scale: 0.005}
  proposal: 0.01
signal_B0: {prior: {dist: norm, loc: -0.1, scale: 0.1}, ref: -0.1, proposal: 0.01}
signal_B1: {prior: {dist: norm, loc: 0.4, scale: 0.1}, ref: 0.4, proposal: 0.05}
signal_beta: {prior: {dist: norm, loc: 1.18, scale: 0.059}, ref: 1.18, proposal: 0.01}
completeness: {prior: {min: 0.92, max: 0.98}, ref: 0.95, proposal: 0.017}
purity_p0: {prior: {min: 0.2, max: 0.3}, ref: 0.25, proposal: 0.029}
purity_p1: {prior: {min: 0.2, max: 0.4}, ref: 0.3, proposal: 0.058}
photoz_mean: {prior: {min: 0.98, max: 1.03}, ref: 1.0, proposal: 0.014}
photoz_sigma: {prior: {min: 0.03, max: 0.05}, ref: 0.04, proposal: 0.006}
