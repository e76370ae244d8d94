# A constant w, and the blends of Erickson et al. 2011. The mock has each fixed value and `ref`.
w:
  prior: {min: -2.5, max: -0.4}
  ref: {dist: norm, loc: -1, scale: 0.005}
  proposal: 0.02
  latex: w
blend_gamma0: 0.0
blend_gamma1: {prior: {min: 0, max: 0.4}, ref: 0.15, proposal: 0.05}
blend_mu0: {prior: {dist: norm, loc: 0.75, scale: 0.1}, ref: 0.75, proposal: 0.1}
blend_excess_var0: 0.25
blend_alpha: 0.0
blend_beta: 0.0
blend_sz: 0.0
blend_sM: 0.0
