"""The cross-fitted learners behind the propensity and the untreated outcome."""
