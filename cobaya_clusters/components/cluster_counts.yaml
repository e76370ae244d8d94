# Counts of clusters in redshift and richness bins. Needs cobaya_clusters.HaloMassFunction.
# A model is a name, or {model: name, setting: value}. Choosing it declares its parameters.

# --- The survey. A bin holds its lower edge and not its upper one.
# A number; or against redshift, {z: [...], area: [...]} or a file
area_deg2: null
# A HEALPix map of the footprint, for the sample variance and by default the area
mask: null
z_edges: null
# The last may be .inf
richness_edges: null
# Split the survey into this many equal, independent cells
sky_cells: null

# --- The data. Without any, the model can still predict, forecast and draw mocks.
# One list for each redshift bin, or a file
counts: null
# A table with a row for each cluster: a file, or {file, z_column, richness_column, cell_column,
# hdu, skip_invalid}
catalog: null
# A SACC file, or {file, survey}; it gives the counts, the edges and the area
sacc: null
# Bins to leave out, by their edges: [{richness: [20, 30]}, {z: [0.5, 0.65], richness: [60, .inf]}]
exclude: null
# log10 of each bin's mean mass. A mapping, such as {units: Msun/h, data: FILE, errors: 0.05};
# further keys are covariance, average, definition, calibration, cosmology, weight and exclude
mean_masses: null

# --- The model
# maxbcg, lognormal, mass_proxy, redmapper, signal_to_noise, or the import path of your own class
selection: null
# none or blend
projection: none
# none, ratio, gaussian or table
photoz: none
# none, aguena_lima18 or table; they multiply any that the selection has itself
completeness: none
purity: none

# --- Stacked lensing profiles in the same bins. A mapping that starts, for instance, with
# {units: physical, assumed_cosmology: {Omega_m: 0.3, h: 0.7}, sources: {mean_z: 0.8}, data: FILE}
lensing: null
# --- w(theta) of the clusters. A mapping, such as {angle_edges: [15, 25, 40, 65, 100], data: FILE}
clustering: null
# How choosing clusters by richness changes both their lensing and their clustering
selection_bias: null
# --- Measurements of single clusters, each from a column of `catalog`, such as
# {wl: {column: wl, error_column: wl_error}}
follow_up: null
# --- For `selection: signal_to_noise`, each cluster's own patch and redshift error, and unconfirmed
# candidates: true, or a mapping such as {z_error_column: z_error, unconfirmed: FILE}
candidates: null
# --- Your own probes, each by its import path: {NAME: {model: my_probes.Dispersion, data: FILE}}
probes: null

# --- The statistic
# model (shot noise and sample variance, at each point), rozo07, sacc, or a matrix or its file,
# which may go on to the other probes
covariance: model
# A matrix or its file, added to `covariance`
added_covariance: null
# Needed only if the rows of a binned file are out of order: whether its covariance follows
# those `rows`, or the `bins`, with richness varying fastest
covariance_order: null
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
