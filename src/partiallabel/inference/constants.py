"""The numbers in the models of votes and of gold rows that no data estimates.

`benchmarks/vote_kinds.py without` switches off the parts that use them, to show what each is worth.
"""

# Fitting.
ROUNDS = 15  # EM takes at most this many, which bounds the time. More help only on tiny sets.
SETTLED = 1e-5  # EM ends early once a round moves the share of right votes by less than this.
ANCHOR = 0.25  # The part of a row's distribution that stays with the shares of its votes.
ASSUMED_SKILL = 0.9  # The share of rows that an annotator knows, where nothing shows it.
PRIOR_VOTES = 4.0  # An annotator starts as if they had given so many votes like the crowd's.
CONFUSION_VOTES = 5.0  # Their confusions start as if so many votes a class had shown no bias.
CLEAR_SHARE = 0.7  # The share of the votes at which a row starts as a clear case of its class.
SKILL_LEVELS = 11  # In the model with hard rows, a skill is one of so many values from 0 to 1.
HARD_ROW = 0.25  # The part of their skill that annotators keep on a hard row.
COPYING = 0.6, 0.8  # Cohen's kappa at which two annotators begin to be suspected, and fully are.

# Averaging.
SHARPNESS = 30.0  # A model's weight is its likelihood of this many held-out votes.
SIMPLICITY = 4.0  # The prior odds of a model without biases, against one that fits them.
CORRELATION = 0.15  # The errors of two votes on one row are taken to correlate at least so much.
NEVER_SURE = 0.005  # The part of each distribution that is spread over all classes.

# Gold rows.
GOLD_WIDTHS = 0.4, 1.2  # The standard deviations of the narrow and the wide prior on the mapping.
GOLD_FOLDS = 5  # Each gold row is scored by a mapping that the other four fifths taught.
BY_CHANCE = 0.01  # The prior odds of a surprise, such as gold that is no random sample.
