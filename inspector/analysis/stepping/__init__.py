"""The values of all statements, inside transforms too, as the program runs."""
