"""From a run's inputs to the values of symbols, or to a refusal."""
