"""The numbers in the models of votes and of gold rows that no data estimates.

`docs/labels.md` lists them, and `benchmarks/vote_kinds.py without` shows what each is worth.
"""

# Fitting.
ROUNDS = 15  # Of EM. It bounds the time. More gain only on a few sets, mostly tiny ones.
ANCHOR = 0.25  # The part of a row's distribution that stays with the shares of its votes.
ASSUMED_SKILL = 0.9  # An annotator's, where nothing shows it.
PRIOR_VOTES = 4.0  # What the crowd weighs in an annotator's skill, guesses and spread.
CONFUSION_VOTES = 5.0  # For each class, what skill and guesses weigh in an annotator's confusions.
CLEAR_SHARE = 0.7  # The share of the votes at which a row starts as a clear case of its class.
HARD_ROW = 0.25  # The part of their skill that annotators keep on a hard row.
COPYING = 0.6, 0.8  # Cohen's kappa at which two annotators begin to be suspected, and fully are.

# Averaging.
SHARPNESS = 30.0  # A model's weight is its likelihood of this many held-out votes.
SIMPLICITY = 4.0  # The prior odds of a model without biases, against one that fits them.
CORRELATION = 0.15  # Between the errors of two votes on one row, where annotators have no biases.
NEVER_SURE = 0.005  # The part of each distribution that is spread over all classes.

# Gold rows.
GOLD_WIDTHS = 0.4, 1.2  # The standard deviations of the narrow and the wide prior on the mapping.
GOLD_FOLDS = 5
BY_CHANCE = 0.01  # That a truly random sample is taken for something else.
