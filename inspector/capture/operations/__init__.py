"""Turn calls and operators into statements."""
