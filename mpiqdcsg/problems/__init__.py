"""The objectives: the paper's, a linear model on data, or the user's own."""
