# The options of ClusterCounts for the survey of maxbcg_mock.yaml, drawn at Planck's cosmology:
#     cobaya-clusters mock maxbcg_planck_prior.yaml
area_deg2: 5156.62  # an eighth of the sky
z_edges: [0.12, 0.25]
richness_edges: [10, 13, 17, 22, 28, 36, 47, 60, 78, 100]
selection: maxbcg
photoz: ratio
counts: [[2098, 1216, 666, 354, 203, 96, 59, 15, 3]]
