# Dark energy from mock maxBCG clusters with blends, Planck 2018 as a Gaussian, and DESI's BAO.
#     cobaya-install maxbcg_planck_wcdm.yaml --packages-path cobaya_packages
#     cobaya-run maxbcg_planck_wcdm.yaml --packages-path cobaya_packages
# The true values of the mock are in the blocks; Planck and DESI are real data.
# This command draws another such survey:
#     cobaya-clusters mock maxbcg_planck_wcdm.yaml

theory: !defaults blocks/planck_theory

likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 5156.62  # an eighth of the sky
    z_edges: [0.12, 0.25]
    richness_edges: [10, 13, 17, 22, 28, 36, 47, 60, 78, 100]
    selection: maxbcg
    projection: blend
    photoz: ratio
    counts: [[2199, 1292, 695, 375, 221, 129, 60, 26, 11]]
  cobaya_clusters.PlanckPrior:
    model: wcdm
  bao.desi_dr2:

params: !defaults [blocks/planck_params, blocks/maxbcg_params, blocks/wcdm_blend_params]

sampler: !defaults [blocks/mcmc, blocks/maxbcg_planck_proposal]

output: chains/maxbcg_planck_wcdm
