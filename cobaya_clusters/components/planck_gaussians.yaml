# Made by `python -m cobaya_clusters.planck_chains`; see docs/planck.md.
# The means and errors of lcdm are from Planck Collaboration (2020, arXiv:1807.06209), Table 2.
lcdm:
  parameters: [ombh2, omch2, theta_MC_100, tau, logA, ns]
  mean: [0.02237, 0.12, 1.04092, 0.0544, 3.044, 0.9649]
  sigma: [0.00015, 0.0012, 0.00031, 0.0073, 0.014, 0.0042]
  correlation:
  - [1.0, -0.5407, 0.3408, 0.2871, 0.2541, 0.4052]
  - [-0.5407, 1.0, -0.3143, -0.4182, -0.2797, -0.6785]
  - [0.3408, -0.3143, 1.0, 0.1622, 0.1413, 0.3116]
  - [0.2871, -0.4182, 0.1622, 1.0, 0.9268, 0.3741]
  - [0.2541, -0.2797, 0.1413, 0.9268, 1.0, 0.2583]
  - [0.4052, -0.6785, 0.3116, 0.3741, 0.2583, 1.0]
