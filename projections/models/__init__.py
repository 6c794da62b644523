"""Language models, for derivers that are given one."""
