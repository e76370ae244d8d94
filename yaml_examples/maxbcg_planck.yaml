# Mock maxBCG clusters with the Planck 2018 likelihoods, in Cobaya's Python versions.
#     cobaya-install maxbcg_planck.yaml --packages-path cobaya_packages
#     cobaya-run maxbcg_planck.yaml --packages-path cobaya_packages
# `!defaults` reads a block from a file, or merges several. The true values are in the blocks.

theory: !defaults blocks/planck_theory

likelihood:
  cobaya_clusters.ClusterCounts: !defaults blocks/maxbcg_planck_counts
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.TT:
  planck_2018_lowl.EE:
  planck_2018_lensing.native:

params: !defaults [blocks/planck_params, blocks/maxbcg_params]

# To drag, write blocks/mcmc_drag for blocks/mcmc. The list may also be [blocks/minimize] or
# [blocks/evaluate].
sampler: !defaults [blocks/mcmc, blocks/maxbcg_planck_proposal]

output: chains/maxbcg_planck
