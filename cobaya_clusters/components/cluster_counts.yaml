# Counts of clusters in redshift and richness bins. Needs cobaya_clusters.HaloMassFunction.
# A model is a name, or {model: name, setting: value}. Choosing it declares its parameters.

# --- The survey. A bin holds its lower edge and not its upper one.
area_deg2: null
z_edges: null
# The last may be .inf
richness_edges: null
# Split the survey into this many equal, independent cells
sky_cells: null

# --- The data. Without any, the model can still predict, forecast and draw mocks.
# One list for each redshift bin, or a file
counts: null
# A table with a row for each cluster
catalog: null

# --- The model
# maxbcg, lognormal, mass_proxy, redmapper, or the import path of your own class
selection: null
# none or blend
projection: none
# none, ratio, gaussian or table
photoz: none
# none, aguena_lima18 or table; they multiply any that the selection has itself
completeness: none
purity: none

# --- The statistic
# model (shot noise and sample variance, at each point), rozo07, or a file
covariance: model
# compound, gaussian, poisson or unbinned; by default compound if the covariance is the model's,
# and otherwise gaussian
statistic: null

# Put before each parameter's name, as in des_richness_A for `prefix: des_`
prefix: ""
# Refine every grid by this factor; the default holds 1e-3
accuracy: 1

speed: 4000
# A bug stops the run; Cobaya would otherwise turn it into a rejected point
stop_at_error: true
