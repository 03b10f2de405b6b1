"""Reports of the analyses, as the viewer shows them."""
