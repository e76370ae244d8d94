# What maxbcg_projection_ignored.yaml changes. With both gammas at zero the model is the clean one.
params:
  blend_gamma1: 0.0
  blend_mu0: 0.0
  blend_beta: 0.0
  blend_excess_var0: 0.0
  blend_sM: 0.0

output: chains/maxbcg_projection_ignored
