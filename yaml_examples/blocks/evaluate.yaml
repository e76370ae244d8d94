# A `sampler` block that prints each chi2 and derived parameter at one draw from the `ref`s.
# It calls CAMB once, and trains nothing. `override` sets any sampled parameter.
evaluate:
  override: {hod_lnM1: 30.228406}
