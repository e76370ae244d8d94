# The SPT-SZ clusters in 2500 square degrees, with Chandra Y_X and Megacam shear profiles (Bocquet
# et al. 2019, arXiv:1812.01679). The paper's HST profiles are not included.
# Install the data with `cobaya-install cobaya_clusters.SPTSZ`. The options of ClusterCounts apply.
# HaloMassFunction needs `mass_definition: 500c`.

# The likelihood is unbinned: only the outer edges change it, and the rest serve tables and plots.
z_edges: [0.25, 0.4, 0.55, 0.7, 0.9, 1.2, 2]
richness_edges: [5, 6, 8, 12, 47]  # the signal-to-noise, xi
statistic: poisson

# Each field's area in square degrees, its depth gamma, and alpha and beta of its false candidates.
# The figures are from SebastianBocquet/SPT_SZ_cluster_likelihood (MIT licence).
fields:
  ra5h30dec-55: [82.8711, 1.3267815, 16.79, 4.6]
  ra23h30dec-55: [100.241, 1.3875717, 17.58, 4.03]
  ra21hdec-60: [147.589, 1.2923182, 25.64, 4.07]
  ra3h30dec-60: [222.647, 1.2479916, 20.53, 4.7]
  ra21hdec-50: [189.955, 1.1095432, 25.28, 4.14]
  ra4h10dec-50: [155.547, 1.2668965, 16.75, 5.48]
  ra0h50dec-50: [156.243, 1.1357954, 20.76, 5.11]
  ra2h30dec-50: [155.731, 1.1901025, 14.98, 4.78]
  ra1hdec-60: [145.888, 1.1754438, 17.25, 4.38]
  ra5h30dec-45: [102.657, 1.079883, 15.91, 4.81]
  ra6h30dec-55: [83.2849, 1.1631297, 17.77, 4.58]
  ra3h30dec-42.5: [166.812, 1.1999745, 16.85, 4.31]
  ra23hdec-62.5: [70.4952, 1.1762851, 14.9, 4.92]
  ra21hdec-42.5: [111.217, 1.1490106, 17.11, 4.49]
  ra1hdec-42.5: [108.625, 1.1916442, 18.41, 5.55]
  ra22h30dec-55: [83.6339, 1.1307591, 16.45, 5.23]
  ra23hdec-45: [204.453, 1.1864938, 17.0, 5.2]
  ra6h30dec-45: [102.832, 1.1629247, 14.78, 4.23]
  ra6hdec-62.5: [68.6716, 1.1823912, 16.53, 4.7]

area_deg2: {published: area}
catalog: {published: catalog}
selection:
  model: cobaya_clusters.datasets.spt_sz_model.SPTSelection
  patches: {published: patches}
  fitted: 3
  min_signal: 2
candidates:
  z_error_column: z_error
  unconfirmed: {published: unconfirmed}
  false_density: {published: false_density}
  false_slope: {published: false_slope}
  false_pivot: 5
follow_up:
  x:
    column: Yx
    error_column: Yx_error
    relation: cobaya_clusters.datasets.spt_sz_model.XRay
  wl:
    relation: cobaya_clusters.datasets.spt_sz_model.LensingMass
    measurement: cobaya_clusters.datasets.spt_sz_model.Megacam

params:
  Asz:
    prior: {min: 1, max: 10}
    ref: {dist: norm, loc: 5.2, scale: 0.03}
    proposal: 0.1
  Bsz:
    prior: {min: 1, max: 2.5}
    ref: {dist: norm, loc: 1.55, scale: 0.01}
    proposal: 0.04
  Csz:
    prior: {min: -1, max: 2}
    ref: {dist: norm, loc: 0.5, scale: 0.03}
    proposal: 0.15
  Dsz:
    prior: {min: 0.01, max: 0.5}
    ref: {dist: norm, loc: 0.17, scale: 0.005}
    proposal: 0.02
  Ax:
    prior: {min: 3, max: 10}
    ref: {dist: norm, loc: 6.4, scale: 0.03}
    proposal: 0.1
  Bx:
    prior: {min: 0.3, max: 0.9}
    ref: {dist: norm, loc: 0.51, scale: 0.003}
    proposal: 0.015
  Cx:
    prior: {min: -1, max: 0.5}
    ref: {dist: norm, loc: -0.3, scale: 0.02}
    proposal: 0.08
  Dx:
    prior: {min: 0.01, max: 0.5}
    ref: {dist: norm, loc: 0.18, scale: 0.005}
    proposal: 0.03
  dlnMg_dlnr:
    prior: {dist: norm, loc: 1.12, scale: 0.23}
    ref: {dist: norm, loc: 1.12, scale: 0.02}
    proposal: 0.1
  WLbias:
    prior: {dist: norm, loc: 0, scale: 1}
    ref: {dist: norm, loc: 0, scale: 0.1}
    proposal: 0.8
  WLscatter:
    prior: {dist: norm, loc: 0, scale: 1}
    ref: {dist: norm, loc: 0, scale: 0.1}
    proposal: 0.8
  MegacamBias:
    prior: {dist: norm, loc: 0, scale: 1}
    ref: {dist: norm, loc: 0, scale: 0.1}
    proposal: 0.8
  MegacamScatterLSS:
    prior: {dist: norm, loc: 0, scale: 1}
    ref: {dist: norm, loc: 0, scale: 0.1}
    proposal: 0.8
  correlation_richness_x:
    prior: {min: -1, max: 1}
    ref: {dist: norm, loc: 0, scale: 0.05}
    proposal: 0.2
  correlation_richness_wl:
    prior: {min: -1, max: 1}
    ref: {dist: norm, loc: 0, scale: 0.05}
    proposal: 0.2
  correlation_x_wl:
    prior: {min: -1, max: 1}
    ref: {dist: norm, loc: 0, scale: 0.05}
    proposal: 0.2

speed: 200
