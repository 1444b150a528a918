"""The coordinator's side of each strategy, as generators that ask and are answered."""
