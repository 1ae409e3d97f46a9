"""Text, HTML pages and plots. They show what others measured."""
