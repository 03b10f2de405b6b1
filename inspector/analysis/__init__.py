"""Passes that run a program to answer a question about it. Their reports are plain data."""
