"""Results and comparisons, presented: for a terminal, and as Markdown, HTML, JUnit and JSON."""
