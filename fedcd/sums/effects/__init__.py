"""A site's part in estimating an effect: its cohort, its models, and the sums over both."""
