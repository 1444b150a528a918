"""Tables of counts, and the scores and tests that a site makes from them."""
