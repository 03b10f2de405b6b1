"""What can be known about a program without its values: shapes, dtypes and gradient flow."""
