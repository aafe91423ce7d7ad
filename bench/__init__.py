"""plait through its public client, beside its peers. docs/benchmarks.md gives the method."""
