theory:
  cobaya_clusters.FastCAMB:
    tolerance: 0.001
    region: auto
    chi2_tolerance: 0.15
    train_after: 5
    max_runs: null
    workers: 1
    cache_folder: null
    speed: 3000
    version: 2.1.0
    path: global
    stop_at_error: false
    extra_args: null
    ignore_obsolete: false
    external_primordial_pk: false
    use_non_linear_ratio: false
    renames:
      omegabh2: ombh2
      omegach2: omch2
      omegal: omega_de
      omegak: omk
      yhe: YHe
      yheused: YHe
      YpBBN: Y_p
    input_params:
    - H0
    - ombh2
    - omch2
    - ns
    - As
    output_params: []
  cobaya_clusters.HaloMassFunction:
    mass_function: tinker08
    mass_definition: null
    bias: tinker10
    nuisance: false
    k_max: null
    speed: 100000
    stop_at_error: true
    version: 0.1.0
    input_params: []
    output_params: []
likelihood:
  cobaya_clusters.ClusterCounts:
    area_deg2: 30
    mask: null
    z_edges:
    - 0.2
    - 0.4
    - 0.6
    richness_edges:
    - 20
    - 35
    - .inf
    sky_cells: null
    counts: m_counts.csv
    catalog: null
    sacc: null
    exclude:
    - z:
      - 0.4
      - 0.6
      richness:
      - 35
      - .inf
    mean_masses:
      units: Msun/h
      average: mass
      data: m_mean_masses.csv
    selection: lognormal
    projection: none
    photoz: none
    completeness: none
    purity: none
    lensing:
      units: physical
      assumed_cosmology:
        Omega_m: 0.3
        h: 0.7
      radius_edges:
      - 0.1
      - 0.3
      - 1
      - 3
      min_radius: 0.3
      sources:
        mean_z: 0.8
        density_arcmin2: 8
      data: m_lensing.csv
      covariance: m_lensing_covariance.npy
    covariance: model
    added_covariance: null
    covariance_order: null
    statistic: null
    prefix: ''
    accuracy: 1
    speed: 4000
    stop_at_error: true
    type: []
    version: 0.1.0
    input_params:
    - richness_A
    - richness_B
    - richness_C
    - richness_sigma
    output_params: []
params:
  H0:
    value: 68
  ombh2:
    value: 0.0224
    renames:
    - omegabh2
  omch2:
    value: 0.12
    renames:
    - omegach2
  ns:
    value: 0.965
  As:
    value: 2.1e-09
  richness_A:
    latex: A_\lambda
    prior:
      min: 2
      max: 5
    ref: 3.3
    proposal: 0.05
  richness_B:
    latex: B_\lambda
    prior:
      min: 0.3
      max: 1.5
    ref: 0.75
    proposal: 0.05
  richness_C:
    latex: C_\lambda
    derived: false
    value: 0
  richness_sigma:
    latex: \sigma_{\ln\lambda}
    derived: false
    value: 0.25
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 40d
    covmat: null
    covmat_params: null
    proposal_scale: 2.4
    output_every: 60s
    learn_every: 40d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: 50
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: true
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking:
    - - 1
      - - richness_A
        - richness_B
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: chain
version: 3.6.2
