# Planck 2018 TT,TE,EE + low E + lensing as a Gaussian likelihood.

# lcdm, wcdm (a constant w), mnu (a free sum of neutrino masses), w0wa or w0wa_mnu.
model: lcdm

# In its place, your own Gaussian: `mean: {name: value, ...}` and `covariance`, a matrix in that
# order or a .covmat file; or `chain`, the prefix of a getdist chain, and its `parameters` to use.
# For forecasts, `mean: lcdm` alone moves any model's peak to Planck's published flat LCDM.
mean: null
covariance: null
chain: null
parameters: null
# The share of `chain` that is dropped.
burn_in: 0.3

type: CMB
speed: 10000
