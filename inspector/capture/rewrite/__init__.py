"""Put hooks into the syntax tree of a cell or a function."""
