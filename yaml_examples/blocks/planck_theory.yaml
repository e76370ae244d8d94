# A `theory` block with the neutrinos and the non-linear lensing of Planck's own analysis.
cobaya_clusters.FastCAMB:  # write `camb:` here to call CAMB at every step
  path: global  # the CAMB that pip installed, even if there is a packages path
  extra_args:
    num_massive_neutrinos: 1
    nnu: 3.046
    lens_potential_accuracy: 1
    halofit_version: mead
    theta_H0_range: [20, 100]
cobaya_clusters.HaloMassFunction:
  mass_function: jenkins01_so180
  bias: sheth_tormen99
