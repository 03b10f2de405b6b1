"""The statement IR: its data model, text form and lint."""
