"""A document for a terminal, as Markdown, and as a page. A renderer knows blocks, and nothing of results."""
