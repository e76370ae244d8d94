# Flat LCDM with Planck's parameters and priors. The centre of each `ref` is the published mean,
# and the true value of the mocks: H0 = 67.4, omegam = 0.315, sigma8 = 0.811 and S8 = 0.831.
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
mnu: 0.06
H0: {latex: H_0}
omegam: {latex: '\Omega_\mathrm{m}'}
sigma8: {latex: \sigma_8}
S8: {latex: S_8}
