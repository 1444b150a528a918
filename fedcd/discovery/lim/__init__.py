"""The linear mixed model of Zeng et al. (2022), and its federated form."""
