"""Other precisions than the recorded ones: autocast, and 32 bits for 64."""
