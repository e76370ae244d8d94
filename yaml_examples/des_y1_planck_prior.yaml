# The DES Year 1 redMaPPer counts and masses, with Planck 2018 as a Gaussian.
#     cobaya-install cobaya_clusters.DESY1 -p packages
#     cobaya-run des_y1_planck_prior.yaml
# THE TWO DATA SETS ARE IN TENSION, so their combination shows the mechanics and is not a
# measurement: look at the clusters' chi2, and see docs/des_y1.md.

theory:
  cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
    path: global  # the CAMB that pip installed, even if there is a packages path
    extra_args: {num_massive_neutrinos: 1, nnu: 3.046, theta_H0_range: [20, 100]}
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: 200m
    nuisance: true

likelihood:
  cobaya_clusters.DESY1:
  cobaya_clusters.PlanckPrior:

params: !defaults [blocks/planck_params, blocks/des_y1_planck_params]

sampler: !defaults [blocks/mcmc]

output: chains/des_y1_planck_prior
