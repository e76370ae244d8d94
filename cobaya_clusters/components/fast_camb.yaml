# Every option of Cobaya's `camb` applies as well: extra_args, path, stop_at_error and so on.

# The largest relative error of sigma(R, z). Those of the other products scale with it.
tolerance: 0.001
# Where to learn: over the `prior`, around the `posterior`, or `auto`: the posterior if there are
# CMB data, and otherwise the prior. A fit over the prior that misses `chi2_tolerance` gives way.
region: auto
# The largest rms error of chi2 over the posterior.
chi2_tolerance: 0.15
# This many cosmologies go to CAMB before training starts, unless a sampler starts it sooner.
train_after: 5
# Stop enlarging the region after about this many CAMB runs. Default: 150 for each parameter that
# must be learnt, or 80 with CMB spectra.
max_runs: null
# Processes that run CAMB in training. Default: one for each core, or under MPI the ranks alone.
workers: null
# Default: $COBAYA_CLUSTERS_CACHE, or ~/.cache/cobaya_clusters.
cache_folder: null
# Evaluations a second.
speed: 3000
