# Mock maxBCG clusters with Planck 2018 as a Gaussian. It needs no download.
#     cobaya-run maxbcg_planck_prior.yaml
# `!defaults` reads a block from a file, or merges several. The true values are in the blocks.

theory: !defaults blocks/planck_theory

likelihood:
  cobaya_clusters.ClusterCounts: !defaults blocks/maxbcg_planck_counts
  cobaya_clusters.PlanckPrior:

params: !defaults [blocks/planck_params, blocks/maxbcg_params]

# Or blocks/mcmc_drag in place of blocks/mcmc; or blocks/minimize or blocks/evaluate alone.
sampler: !defaults [blocks/mcmc]

output: chains/maxbcg_planck_prior
