# The Planck 2015 counts of Sunyaev-Zeldovich clusters (arXiv:1502.01597), as released in CosmoMC.
# Install the data with `cobaya-install cobaya_clusters.PlanckSZ`. The options of ClusterCounts
# apply. HaloMassFunction needs `mass_definition: 500c`.

z_edges: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1]
# The signal-to-noise: 6, then 10^0.95, 10^1.2, 10^1.45 and 10^1.7
richness_edges: [6, 8.912509, 15.848932, 28.183829, 50.118723, .inf]
area_deg2: {published: area}
selection:
  model: cobaya_clusters.datasets.planck_sz.PlanckSelection
  sizes: {published: sizes}
  sky_fractions: {published: sky_fractions}
  noise: {published: noise}
# The six clusters without a redshift scale up the others of their signal-to-noise bin
counts: {published: counts}
statistic: poisson

params:
  sz_log10Y:
    prior: {dist: norm, loc: -0.186, scale: 0.021}
    ref: {dist: norm, loc: -0.186, scale: 0.003}
    proposal: 0.01
  sz_alpha:
    prior: {min: 1, max: 3}
    ref: {dist: norm, loc: 1.85, scale: 0.01}
    proposal: 0.03
  # Of ln Y, as in CosmoMC. The paper probably means log10 Y, which is 0.173 +- 0.023 here.
  sz_scatter:
    prior: {dist: norm, loc: 0.075, scale: 0.01}
    ref: {dist: norm, loc: 0.075, scale: 0.002}
    proposal: 0.01
  # 1 - b, from CCCP. Weighing the Giants gives 0.688 +- 0.072.
  sz_bias:
    prior: {dist: norm, loc: 0.78, scale: 0.092}
    ref: {dist: norm, loc: 0.75, scale: 0.005}
    proposal: 0.01

speed: 500
