"""One module per command, each with `configure(parser)` and `main(args)`."""
