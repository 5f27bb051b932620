"""The constants that change an estimate or its interval. None is a setting, and each has its reason here.

They are chosen on the development designs of benchmarks/accuracy.py. The checks keep their own thresholds.
"""

# --- Both scores
FOLDS = 5  # each model sees four fifths of the rows, for five fits
LOGIT_REACH = 12.0  # beyond this a chance is 0 or 1 in effect, and would only stretch the propensity's axis
CLEAR_Z = 3.5  # standard errors from which a gain or a likeness is taken for real, among a handful of tests

# --- The additive model
MAX_LINES = 1000  # the fit is quadratic in them. With more features, each has to earn its line
CURVES_PER_FEATURE = 8  # cosines: enough for a few bends. Trees do sharper ones
MAX_CURVED, MAX_PRODUCTS = 48, 48  # bound the time of a fit
LIKELY_FACTORS = 24  # products of the strongest features are always searched
PRODUCT_WORK = 2e8  # and of the others, as far as this many rows times pairs allow
# The chance, in each search, of admitting a term that is only noise. The search sees every fold, so it has to
# be strict for predictions to stay honestly out of sample.
FALSE_ALARMS = 0.2
MAX_SEARCHES = 3  # a product shows only once its factors' curves are in
SETTLED = 0.02  # the fall in loss under which Newton's method is near enough to search for terms
# As a share of the information about each coefficient, so a gap that stands alone is closed by two thirds.
REBALANCING_RIDGE = 0.5

# --- Boosted trees
DEPTH = 4  # a rule with four conditions fits in one tree
MIN_LEAF_ROWS = 10  # also the ridge on each leaf
# Long steps save time, and cost no accuracy while the rows are many and the gains clear.
SLOW_RATE, FAST_RATE, RATE_PER_Z = 0.1, 0.4, 0.04
CATCHING_UP = 10  # batches: trees stop once they would need more, at their present pace, to match the kernel
WORSE = -1  # standard errors: a batch that gains nothing is forgiven once, unless it does this badly
TREES_PER_BATCH, MAX_BATCHES = 8, 30  # the out-of-fold loss is read after each batch
MIN_COLUMNS, MAX_COLUMNS = 16, 64  # a tree sees half the strongest features, which averages out their noise
TREE_ROWS = 16_000  # and half the rows, or down to an eighth where that still leaves this many

# --- The kernel learner
# It runs only where a scan shows a pattern that the additive model missed, or where trees clearly helped.
SCAN_FALSE_ALARMS = 0.02  # a false alarm costs only time
SCANNED_IN_PAIRS, SCANNED_IN_THREES = 16, 10  # the strongest features
SCAN_WORK, SCAN_ROWS = 6e6, 64_000  # and in pairs other numbers, as far as this many rows times pairs allow
KERNEL_FEATURES = 10  # the metric has the square of this many parameters, which are not cross-fitted
METRIC_ROWS, METRIC_CENTRES, METRIC_STEPS = 8000, 112, 18  # with half the rows, pockets were often missed
METRIC_TRIAL = 4  # steps after which a metric that explains nothing is given up, to save time
FIRST_STEP = 0.3  # the length of the first step. L-BFGS's own, 1, always overshoots
METRIC_SETTLED = 1.0  # two steps that add less to the log-likelihood end the search
KERNEL_ROWS, KERNEL_CENTRES = 60_000, 400  # the final fit is quadratic in the centres

# --- What both scores missed
PATTERN_FEATURES = 4  # in more, nobody has near neighbours
REMAINDER_NEIGHBOURS = 6  # more blur the pattern, and fewer add noise: its variance is 1 / this of the rest
# Every learner smooths, so some bias is left wherever some was removed. These shares of what was removed are
# added to the standard error: by the neighbours, and by the trees and the kernel.
LEFT_BY_NEIGHBOURS, LEFT_BY_LEARNERS = 0.7, 0.3
MOST_UNSEEN = 1.2  # standard errors: the neighbours would show a larger bias that the learners left

# --- Guided projections
RANDOM_SPREAD = 0.6  # the random axes, together, against 1 for the predicted outcome
# Their ends are drawn in, which costs no accuracy and nearly halves the search. But above this kurtosis the
# ends hold a few very large customers, whom the scores predict worst and who must be matched with each other.
HEAVY_TAILS = 9
# One neighbour adds noise and, with residuals, removes hardly more bias. More where controls are plentiful.
NEIGHBOURS, MAX_NEIGHBOURS = 12, 32
# With this few controls, those in the tails are used very unevenly. The most neighbours then cut the squared
# error by about a twentieth, as long as they are a small part of the controls.
FEW_CONTROLS = 4000
# Tried in turn, until the matches rest on enough effective controls, or nearly as many as any weight gives.
PROPENSITY_WEIGHTS, ENOUGH_CONTROLS, NEARLY_ALL = (0.8, 0.4, 0.2, 0.1), 150, 0.85
# A segment's level is noisier than its campaign, and more projections move it by a small part of that.
SEGMENT_PROJECTIONS = 7

# --- Standard errors
SPARSE_RATE = 0.2  # an outcome that is zero for more customers than the rest is judged by its events
# An arm's own spread is trusted in full from this many events, or this many of the large values that make up
# most of the spread, and not at all below a quarter of them.
ENOUGH_EVENTS, ENOUGH_LARGE, ENOUGH_LARGE_IF_SPARSE = 20, 5, 2
ROWS_PER_BAND, MAX_BANDS = 400, 8  # bands of the predicted outcome, in which the arms share a spread
