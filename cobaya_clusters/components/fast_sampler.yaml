# Independent, weighted samples of any posterior, and its evidence.

# The samples must tell as much as this many independent ones of equal weight.
effective_samples: 2000
# The same seed gives the same samples, on any number of cores.
seed:
# The run fails if it has not finished after about this many evaluations. By default, 30 for each
# effective sample and some more for each parameter.
max_evaluations:
# Searches for further peaks, from random starts. By default, as many as 2,500 evaluations allow,
# from 3 to 20; ten times that for a model with no theory.
searches:
# Processes, without MPI. By default one for each core, once a run proves long enough to need them.
workers:

# Not an option: it tells getdist that the samples are weighted and have no burn-in.
sampler_type: nested
