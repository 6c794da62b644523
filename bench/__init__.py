"""Benchmarks beside the peers. `python -m bench --help` lists the parts."""
