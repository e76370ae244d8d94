# Halo mass function, bias and sigma(M, z). A model is a name, or {model: name, setting: value}.
# Likelihoods request `halo_mass_function: {z: [...]}` and call provider.get_halo_mass_function().

# jenkins01_so180, tinker08, tinker10, sheth_tormen99, despali16, bocquet16, castro23,
# castro24_baryons, mira_titan, or the import path of your own class
mass_function: tinker08
# 200m, 500c, vir and the like; by default the fit's own
mass_definition: null
# tinker10, sheth_tormen99, sheth_mo_tormen01, despali16, castro24, or an import path.
# The setting `nuisance: true` multiplies any of them by halo_bias_amplitude
bias: tinker10
# true multiplies dn/dlnM by hmf_s (log10(M h / Msun) - 13.81244) + hmf_q
nuisance: false
# How far the Boltzmann code computes the spectrum, in 1/Mpc; by default what the requests need
k_max: null

speed: 100000
# A bug stops the run; Cobaya would otherwise turn it into a rejected point
stop_at_error: true
