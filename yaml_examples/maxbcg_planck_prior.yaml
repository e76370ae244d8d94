# Mock maxBCG clusters with Planck 2018 as a Gaussian. It needs no download.
#     cobaya-run maxbcg_planck_prior.yaml
# `!defaults` reads a block from a file, or merges several. The true values are in the blocks.

theory: !defaults blocks/planck_theory

likelihood:
  cobaya_clusters.ClusterCounts: !defaults blocks/maxbcg_planck_counts
  cobaya_clusters.PlanckPrior:

params: !defaults [blocks/planck_params, blocks/maxbcg_params]

# To drag, write blocks/mcmc_drag for blocks/mcmc. The list may also be [blocks/minimize] or
# [blocks/evaluate].
sampler: !defaults [blocks/mcmc, blocks/maxbcg_planck_proposal]

output: chains/maxbcg_planck_prior
