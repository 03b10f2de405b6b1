"""From an IR to what is shown: the view model, DOT, SVG and text."""
