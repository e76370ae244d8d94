# DESY1's nuisance parameters beside Planck. The occupation keeps the likelihood's own priors,
# and starts where Planck's cosmology puts it.
hod_log10M1_h: {prior: {min: 11, max: 15.5}, ref: {dist: norm, loc: 12.68, scale: 0.005}}
hod_log10Mmin_h: {prior: {min: 9.52, max: 14.5}, ref: {dist: norm, loc: 11.45, scale: 0.02}}
hod_alpha: {prior: {min: 0.4, max: 1.2}, ref: {dist: norm, loc: 0.85, scale: 0.002}}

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
