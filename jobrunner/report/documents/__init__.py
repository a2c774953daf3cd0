"""What is said about a run, a comparison or a reproduction, as blocks that know of no format."""
