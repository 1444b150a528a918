"""The additive model with site effects, and the posterior over its graphs.

Every strategy takes the confidence of its edges from this model, and fed-em can take its graph
from it too. It needs only second moments, so no graph that it scores costs a round.
"""
