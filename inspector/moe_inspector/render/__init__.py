"""Text, Markdown, HTML and figures."""
