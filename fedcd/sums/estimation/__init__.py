"""The statistics behind imputation, regression and effects. docs/effects.md has the method."""
