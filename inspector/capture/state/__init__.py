"""What a recording knows: its graph so far, and which symbol each value stands for."""
